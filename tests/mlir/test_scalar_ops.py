"""arith and math, on tensors and on the VM's scalars."""

import itertools
import math
import operator

import numpy as np
import pytest


def function_of(arguments, ops):
    """`main`, which returns the last result of each of `ops`, given as (text, result type)."""
    lines, names = [], []
    for n, (text, _) in enumerate(ops):
        count = 2 if "_extended" in text or "sincos" in text else 1
        lines.append(f"%r{n}:{count} = {text}")
        names.append(f"%r{n}#{count - 1}")
    types = ", ".join(result for _, result in ops)
    body = "\n".join([*lines, f"return {', '.join(names)} : {types}"])
    return f"func.func @main({arguments}) -> ({types}) {{\n{body}\n}}"


def integer_meanings(bits):
    """Python's own integers are the reference. Each function takes two signed ones."""

    def u(x):
        return x % 2**bits

    def quotient(a, b):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

    return {
        "arith.addi %a, %b": operator.add,
        "arith.subi %a, %b": operator.sub,
        "arith.muli %a, %b": operator.mul,
        "arith.andi %a, %b": operator.and_,
        "arith.ori %a, %b": operator.or_,
        "arith.xori %a, %b": operator.xor,
        "arith.minsi %a, %b": min,
        "arith.maxui %a, %b": lambda a, b: max(u(a), u(b)),
        "arith.divsi %a, %b": quotient,
        "arith.remsi %a, %b": lambda a, b: a - quotient(a, b) * b,
        "arith.divui %a, %b": lambda a, b: u(a) // u(b),
        "arith.remui %a, %b": lambda a, b: u(a) % u(b),
        "arith.floordivsi %a, %b": operator.floordiv,
        "arith.ceildivsi %a, %b": lambda a, b: -(-a // b),
        "arith.ceildivui %a, %b": lambda a, b: -(-u(a) // u(b)),
        "arith.shli %a, %three": lambda a, _: a << 3,
        "arith.shrsi %a, %three": lambda a, _: a >> 3,
        "arith.shrui %a, %three": lambda a, _: u(a) >> 3,
        "arith.mulsi_extended %a, %b": lambda a, b: a * b >> bits,
        "arith.mului_extended %a, %b": lambda a, b: u(a) * u(b) >> bits,
        "math.absi %a": lambda a, _: abs(a),
        "math.ipowi %a, %three": lambda a, _: a**3,
        "math.ctpop %a": lambda a, _: u(a).bit_count(),
        "math.ctlz %a": lambda a, _: bits - u(a).bit_length(),
        "math.cttz %a": lambda a, _: (a & -a).bit_length() - 1 if a else bits,
        "arith.cmpi ne, %a, %b": operator.ne,
        "arith.cmpi sle, %a, %b": operator.le,
        "arith.cmpi sgt, %a, %b": operator.gt,
        "arith.cmpi ult, %a, %b": lambda a, b: u(a) < u(b),
        "arith.cmpi uge, %a, %b": lambda a, b: u(a) >= u(b),
    }


def wrapped(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def test_integers_are_read_as_each_op_says(check):
    meanings = integer_meanings(8)
    t = "tensor<?xi8>"
    ops = [(f"{op} : {t}", "tensor<?xi1>" if "cmpi" in op else t) for op in meanings]
    pairs = list(itertools.product([0, 1, 7, -7, 100, 127, -127], [1, -1, 2, 7, -3, 127, -128]))
    a, b = np.array(pairs, np.int8).T
    check(
        function_of(f"%a: {t}, %b: {t}, %three: {t}", ops),
        lambda *_: [[wrapped(f(*pair), 8) for pair in pairs] for f in meanings.values()],
        (a, b, np.full_like(a, 3)),
    )


def test_the_vm_computes_the_same_on_all_64_bits(build):
    meanings = integer_meanings(64)
    ops = [(f"{op} : i64", "i1" if "cmpi" in op else "i64") for op in meanings]
    arguments = "%a: i64, %b: i64, %three: i64"
    inner = function_of(arguments, ops).replace("@main", "private @inner")
    types = ", ".join(result for _, result in ops)
    names = ", ".join(f"%r#{n}" for n in range(len(ops)))
    call = build(f"""{inner}
      func.func @main({arguments}) -> ({types}) {{
        %r:{len(ops)} = call @inner(%a, %b, %three) : (i64, i64, i64) -> ({types})
        return {names} : {types}
      }}""")
    for a, b in [(2**63 - 1, 3), (-(2**63) + 1, -5), (-2, 2**62 + 1), (0, -1), (-1, -2), (96, 7)]:
        actual = dict(zip(meanings, map(int, call(a, b, 3)), strict=True))
        assert actual == {op: wrapped(f(a, b), 64) for op, f in meanings.items()}, (a, b)


def test_sums_of_scalars_wrap(build):
    call = build("""
      func.func private @overflows(%x: i64) -> (i1, i1, i1) {
        %zero = arith.constant 0 : i64
        %one = arith.constant 1 : i64
        %next = arith.addi %x, %one : i64
        %after = arith.addi %next, %one : i64
        %square = arith.muli %x, %x : i64
        %a = arith.cmpi slt, %next, %x : i64
        %b = arith.cmpi slt, %after, %next : i64
        %c = arith.cmpi slt, %square, %zero : i64
        return %a, %b, %c : i1, i1, i1
      }
      func.func @main(%x: i64) -> (i1, i1, i1) {
        %r:3 = call @overflows(%x) : (i64) -> (i1, i1, i1)
        return %r#0, %r#1, %r#2 : i1, i1, i1
      }""")
    assert call(2**63 - 1) == [True, False, False]
    assert call(2**63 - 2) == [False, True, False]
    assert call(3_100_000_000) == [False, False, True]


SAME_IN_NUMPY = "ceil cos cosh exp exp2 expm1 floor log log10 log1p log2 sin sinh sqrt tan tanh"
FLOAT_MEANINGS = {
    **{f"math.{n} %a": lambda a, _, n=n: getattr(np, n)(a) for n in SAME_IN_NUMPY.split()},
    **{
        f"math.a{n} %a": lambda a, _, n=n: getattr(np, f"arc{n}")(a)
        for n in ["cos", "cosh", "sin", "sinh", "tan", "tanh"]
    },
    "math.absf %a": lambda a, _: abs(a),
    "math.cbrt %a": lambda a, _: np.cbrt(a),
    "math.trunc %a": lambda a, _: np.trunc(a),
    "math.erf %a": lambda a, _: np.vectorize(math.erf)(a),
    "math.erfc %a": lambda a, _: np.vectorize(math.erfc)(a),
    "math.round %a": lambda a, _: np.trunc(a + np.copysign(0.5, a)),
    "math.roundeven %a": lambda a, _: np.rint(a),
    "math.rsqrt %a": lambda a, _: a**-0.5,
    "math.sincos %a": lambda a, _: np.cos(a),
    "math.atan2 %a, %b": np.arctan2,
    "math.copysign %a, %b": np.copysign,
    "math.powf %a, %b": np.power,
    "math.fma %a, %b, %a": lambda a, b: a * b + a,
    "math.isnan %b": lambda _, b: np.isnan(b),
    "math.isinf %b": lambda _, b: np.isinf(b),
    "math.isfinite %b": lambda _, b: np.isfinite(b),
    "math.isnormal %b": lambda _, b: np.isfinite(b) & (b != 0),
    "arith.negf %a": lambda a, _: -a,
    "arith.addf %a, %b": np.add,
    "arith.subf %a, %b": np.subtract,
    "arith.mulf %a, %b": np.multiply,
    "arith.divf %a, %b": np.divide,
    "arith.remf %a, %b": np.fmod,
    "arith.maximumf %a, %b": np.maximum,
    "arith.minnumf %a, %b": np.fmin,
    "arith.cmpf oge, %a, %b": np.greater_equal,
    "arith.cmpf one, %a, %b": lambda a, b: (a < b) | (a > b),
    "arith.cmpf ueq, %a, %b": lambda a, b: (a == b) | np.isnan(b),
    "arith.cmpf ugt, %a, %b": lambda a, b: ~(a <= b),
    "arith.cmpf ule, %a, %b": lambda a, b: ~(a > b),
}


def test_floats(check):
    t = "tensor<?xf32>"
    ops = [
        (f"{op} : {t}", "tensor<?xi1>" if "cmpf" in op or ".is" in op else t)
        for op in FLOAT_MEANINGS
    ]
    a = np.float32([0.25, -0.5, 2.5, -3.5, 8, 1.25, 0.75, 2, -0.125])
    b = np.float32([2, -3, np.nan, 2, -0.5, 1.25, np.inf, -0.0, -1])
    check(
        function_of(f"%a: {t}, %b: {t}", ops),
        lambda a, b: [f(a, b) for f in FLOAT_MEANINGS.values()],
        (a, b),
    )


def test_conversions(check):
    conversions = {
        ("extsi", "%i", "i32"): lambda i, f, b: i,
        ("extui", "%i", "i64"): lambda i, f, b: i.view(np.uint8),
        ("trunci", "%i", "i1"): lambda i, f, b: i & 1,
        ("index_cast", "%i", "index"): lambda i, f, b: i,
        ("sitofp", "%i", "f32"): lambda i, f, b: i,
        ("uitofp", "%i", "f64"): lambda i, f, b: i.view(np.uint8),
        ("extsi", "%b", "i8"): lambda i, f, b: -b.astype(np.int8),
        ("uitofp", "%b", "f32"): lambda i, f, b: b,
        ("fptosi", "%f", "i32"): lambda i, f, b: np.trunc(f),
        ("fptoui", "%f", "i8"): lambda i, f, b: f.astype(np.uint8).view(np.int8),
        ("truncf", "%f", "f16"): lambda i, f, b: f.astype(np.float16),
        ("bitcast", "%f", "i32"): lambda i, f, b: f.view(np.int32),
    }
    types = {"%i": "tensor<3xi8>", "%f": "tensor<3xf32>", "%b": "tensor<3xi1>"}
    ops = [
        (f"arith.{op} {x} : {types[x]} to tensor<3x{to}>", f"tensor<3x{to}>")
        for op, x, to in conversions
    ]
    check(
        function_of(", ".join(f"{x}: {t}" for x, t in types.items()), ops),
        lambda *arguments: [f(*arguments) for f in conversions.values()],
        (np.int8([-1, 2, -128]), np.float32([0.1, 200.7, 3]), np.array([True, False, True])),
    )


@pytest.mark.parametrize("base", [2, 10])
def test_logarithms_of_powers_are_whole(build, base):
    t = "tensor<?xf32>"
    call = build(function_of(f"%a: {t}", [(f"math.log{base} %a : {t}", t)]))
    assert call(np.float32(float(base) ** np.arange(30)))[0].tolist() == list(range(30))
