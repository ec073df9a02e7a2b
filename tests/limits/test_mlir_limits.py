"""The limits of docs/limits.md on MLIR."""

import pytest


@pytest.mark.parametrize(("opening", "inner", "closing"), [("[", "1", "]"), ("tuple<", "i1", ">")])
def test_brackets(write, accepts, refusal, opening, inner, closing):
    def nested(depth):
        value = opening * (depth - 1) + inner + closing * (depth - 1)
        head = f"func.func @main(%x: f32) -> f32\nattributes {{a = {value}}}"
        return write(head + " { return %x : f32 }", "a.mlir")

    accepts(nested(1000))
    for depth in 1001, 1_000_000:
        assert refusal(nested(depth)) == "a.mlir:2: brackets nest more than 1000 deep"


def test_affine_expressions(write, accepts, refusal):
    def negated(times):
        attribute = f"affine_map<(d0) -> ({'-' * times}d0)>"
        head = f"func.func @main(%x: f32) -> f32 attributes {{a = {attribute}}}"
        return write(head + " { return %x : f32 }", "a.mlir")

    accepts(negated(1000))
    for times in 1001, 1_000_000:
        assert refusal(negated(times)) == "a.mlir:1: an expression has more than 1000 operators"


def test_regions(write, accepts, refusal):
    def nested(depth):
        body = "scf.if %c {\n" * depth + "}" * depth
        return write(f"func.func @main(%c: i1) -> i1 {{\n{body} return %c : i1 }}", "a.mlir")

    accepts(nested(199))
    message = refusal(nested(201))
    assert message.startswith("a.mlir:20")
    assert message.endswith("nest more than 200 deep")


def test_splats(write, accepts, refusal):
    def held(value, shape):
        tensor = f"tensor<{shape}xi8>"
        text = f"""ml_program.global private mutable @g(dense<{value}> : {tensor}) : {tensor}
          func.func @main() -> {tensor} {{
            %g = ml_program.global_load @g : {tensor}
            return %g : {tensor}
          }}"""
        return write(text, "a.mlir")

    assert accepts(held(0, 2**32 + 1)).stat().st_size < 2**20
    assert refusal(held(1, 2**32 + 1)) == (
        "a.mlir:1:1: ml_program.global: a splat that is not zero is spelled out, "
        "up to a limit of 4.0 GiB"
    )
    assert "the limit of 2^48 elements" in refusal(held(1, f"{2**32}x{2**32}"))


def kernel_that_calls(levels, calls, innermost="%v1 = math.absf %v0 : f32"):
    """Each of `levels` functions calls the one before so many times."""

    def function(name, lines, last):
        head = f"func.func private @{name}(%v0: f32) -> f32 {{"
        return "\n".join([head, *lines, f"return %v{last} : f32 }}"])

    texts = [function("f0", [innermost], 1)]
    for level in range(levels):
        lines = [f"%v{n + 1} = func.call @f{level}(%v{n}) : (f32) -> f32" for n in range(calls)]
        texts.append(function(f"f{level + 1}", lines, calls))
    main = f"""func.func @main(%x: f32) -> tensor<2xf32> {{
      %y = tensor.generate {{ ^bb0(%i: index):
        %e = func.call @f{levels}(%x) : (f32) -> f32
        tensor.yield %e : f32
      }} : tensor<2xf32>
      return %y : tensor<2xf32>
    }}"""
    return "\n".join([*texts, main])


def test_calls_within_a_kernel(write, accepts, refusal):
    accepts(write(kernel_that_calls(196, 1), "a.mlir"))
    assert refusal(write(kernel_that_calls(197, 1), "a.mlir")).endswith("nest more than 200 deep")


def test_ops_of_a_kernel(write, accepts, refusal):
    def doubling(levels):
        return write(kernel_that_calls(levels, 2, "%v1 = arith.constant 1.0 : f32"), "a.mlir")

    accepts(doubling(14))
    for levels in 15, 60:
        assert refusal(doubling(levels)).endswith("a kernel has more than the limit of 65536 ops")


def test_depth_of_a_kernel(write, refusal):
    text = kernel_that_calls(2, 150, "%v1 = math.erfc %v0 : f32")
    assert refusal(write(text, "a.mlir")).endswith(
        "math.erfc: an expression is more than the limit of 1000 operations deep"
    )
