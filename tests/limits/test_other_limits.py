"""The limits of docs/limits.md on text, on tensor files and on calls."""

import io
import zipfile

import numpy as np
import pytest

from benchmarks.scale import NEGATE


def with_body(body):
    return (
        f"function main {{\n  %x = input f32[4]\n  %y = compute f32[4] (i) {body}\n  return %y }}"
    )


@pytest.mark.parametrize(("opening", "closing"), ["()", ("-", "")])
def test_nesting_of_ir_text(write, accepts, refusal, opening, closing):
    def nested(depth):
        return write(with_body(opening * (depth - 2) + "%x[i]" + closing * (depth - 2)), "a.pir")

    accepts(nested(200))
    for depth in 201, 1_000_000:
        assert refusal(nested(depth)).startswith("a.pir:3:2")
    assert "nested more than 200 deep" in refusal(nested(201))


def test_depth_of_an_expression(write, accepts, refusal):
    def summed(depth):
        return write(with_body("%x[i]" + " + 1.5" * (depth - 2)), "a.pir")

    accepts(summed(1000), "--device=cpu+vulkan+cuda")
    for depth in 1001, 1_000_000:
        assert refusal(summed(depth)) == (
            "a.pir:3:6021: the expression is more than 1000 operations deep"
        )


@pytest.mark.slow
def test_ops_in_ir_text(write, refusal):
    ops = "".join(f"%{n} = constant i8[0] []\n" for n in range(2**19 + 1))
    assert refusal(write(f"function main {{\n{ops}return }}", "a.pir")) == (
        "a.pir:524290:1: the function has more than the limit of 524288 ops"
    )


def test_precomputed_ops_in_ir_text(write, refusal):
    text = "function main { %y = precomputed f32[1099511627776] (i) f32(i) return %y }"
    assert '"y": f32[1099511627776] is more than the limit of 4.0 GiB' in refusal(
        write(text, "a.pir")
    )


def test_an_extent_that_is_never_stored_does_not_wrap(write, accepts, error_of):
    text = """function main {
      %x = input f32[n]
      %y = compute f32[n] (i) sum(k < n*n*n*n) %x[i]
      return %y
    }"""
    module = accepts(write(text, "a.pir"))
    assert "overflow" in error_of("plait-run-module", f"--module={module}", "--input=65536xf32")


@pytest.mark.parametrize("flag", ["--placement", "--profile"])
def test_nesting_of_json(write, refusal, flag):
    def message(depth):
        path = write("[" * depth + "]" * depth, "a.json")
        return refusal(write(NEGATE, "a.pir"), f"{flag}={path}")

    assert "limit" not in message(32)
    for depth in 33, 1_000_000:
        assert message(depth).endswith("a.json: nests deeper than the limit of 32")


def test_nesting_of_flag_files(write, accepts, refusal):
    flags = ["--device=cpu"]
    for depth in range(9):
        flags.append(f"--flagfile={write(flags[-1], f'{depth}.flags')}")
    accepts(write(NEGATE, "a.pir"), flags[8])
    assert "1.flags:1: flag files nest more than 8 deep" in refusal(
        write(NEGATE, "a.pir"), flags[9]
    )


COUNT_DOWN = """
function main {
  %depth = input i64[]
  read n = %depth[]
  call down(n - 1) if 1 < n else stop defines count
  %count = compute i64[] () count + 1
  return %count
}
private function down {
  arguments n
  call down(n - 1) if 1 < n else stop defines count
  return count + 1
}
private function stop { arguments n return 0 }
"""


def test_depth_of_calls(write, accepts, run_tool, error_of, confined):
    source = write(COUNT_DOWN, "a.pir")
    for tool, program, most, message in [
        ("plait-run-module", f"--module={accepts(source)}", 99_999, "the limits are 100000 calls"),
        ("plait-interpret", source, 1000, "calls nest more than 1000 deep"),
    ]:
        run_tool(tool, program, f"--input={most}", prefix=confined)
        for depth in most + 1, 2**40:
            assert message in error_of(tool, program, f"--input={depth}", prefix=confined)


def test_calls_in_flight(write, accepts, run_tool, error_of, confined):
    module = accepts(write(NEGATE, "a.pir"), "--device=cpu,threads=1")
    run_tool("plait-requests", module, 2**17, prefix=confined)
    assert error_of("plait-requests", module, 2**17 + 1, prefix=confined) == (
        "the context has its limit of 131072 calls in flight; wait for some to end"
    )


def npy_header(shape, length=118):
    text = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".ljust(length)
    return b"\x93NUMPY\2\0" + len(text).to_bytes(4, "little") + text.encode()


def npz(contents, declared_size=None):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", contents)
        archive.getinfo("x.npy").file_size = declared_size or len(contents)
    return stream.getvalue()


@pytest.fixture(scope="module")
def negate(compile_model, tmp_path_factory):
    source = tmp_path_factory.mktemp("negate") / "a.pir"
    source.write_text(NEGATE)
    return f"--module={compile_model(source, '--device=cpu,threads=1')}"


class TestTensors:
    @pytest.fixture
    def refused(self, error_of, confined, negate):
        return lambda value: error_of(
            "plait-run-module", negate, f"--input={value}", prefix=confined
        )

    def test_length_of_a_header(self, write, run_tool, negate, refused):
        def path(length):
            return write(npy_header((1,), length) + np.float32(3).tobytes(), "x.npy")

        assert "1xf32=-3" in run_tool("plait-run-module", negate, f"--input=@{path(2**16)}").stdout
        assert refused(f"@{path(2**16 + 1)}").endswith(
            "x.npy: has a header of 65537 bytes, and the limit is 65536"
        )

    @pytest.mark.parametrize(
        ("shape", "message"),
        [
            ((1,) * 25, "25 axes are more than the limit of 24"),
            ((2**32, 2**32), "4294967296x4294967296xf32 is too large"),
            ((2**40,), "takes 4398046511104 bytes, but 4 are left"),
        ],
    )
    def test_declared_shapes(self, write, refused, shape, message):
        contents = npy_header(shape) + bytes(4)
        assert message in refused(f"@{write(contents, 'x.npy')}")
        assert message in refused(f"@{write(npz(contents), 'x.npz')}")

    def test_a_zip_inflates_only_as_far_as_its_array(self, write, refused):
        path = write(npz(npy_header((1,)) + bytes(2**20)), "x.npz")
        assert refused(f"@{path}").endswith("there is more than its array")

    def test_a_zip_inflates_only_if_there_is_room(self, write, refused, confined):
        if "-v" not in confined[2]:
            pytest.skip("a sanitizer ends the process at such an allocation")
        noise = np.random.default_rng(0).bytes(2**23)
        path = write(npz(npy_header((2**30,)) + noise, 2**33), "x.npz")
        assert refused(f"@{path}").endswith("takes 4.0 GiB, which does not fit in memory")

    def test_a_zip_declares_no_more_than_it_can_hold(self, write, run_tool, negate, refused):
        path = write(npz(npy_header((2**28,)), 2**31), "x.npz")
        assert f"declares {2**31} bytes, which an archive of" in refused(f"@{path}")
        zeros = write(npz(npy_header((2**23,)) + bytes(2**25)), "zeros.npz")
        assert "8388608xf32" in run_tool("plait-run-module", negate, f"--input=@{zeros}").stdout

    def test_nesting_of_a_safetensors_header(self, write, error_of, confined, negate):
        header = b'{"x":{"y":' + b"[" * 100_000 + b"]" * 100_000 + b"}}"
        path = write(len(header).to_bytes(8, "little") + header, "x.safetensors")
        flags = f"--parameters={path}", "--input=1xf32"
        assert "at most 32 deep" in error_of("plait-run-module", negate, *flags, prefix=confined)

    def test_values_on_the_command_line(self, refused):
        assert "is too large" in refused("4294967296x4294967296xf32=1")
        assert len(refused("1xf32=" + "[" * 100_000)) < 4000
