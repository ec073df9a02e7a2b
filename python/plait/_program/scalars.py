"""The IR's scalar expressions, and their text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import dimensions
from .dimensions import Dim, Extent
from .errors import refusal, user_line

DType: TypeAlias = np.dtype[Any]

BOOL, I64, F16, F32, F64 = map(np.dtype, ("bool", "int64", "float16", "float32", "float64"))
ELEMENT_NAMES: dict[DType, str] = {BOOL: "i1", F16: "f16", F32: "f32", F64: "f64"} | {
    np.dtype(f"{kind}{size}"): f"{prefix}{8 * size}"
    for kind, prefix in (("i", "i"), ("u", "ui"))
    for size in (1, 2, 4, 8)
}
# The parser refuses text that nests 200 deep, so deeper parts are named.
_MOST_NESTING = 24


def as_dtype(dtype: Any) -> DType:
    found: DType = np.dtype(dtype).newbyteorder("=")
    if found not in ELEMENT_NAMES:
        raise refusal(f"{found} is not supported; the types are bool, integers and float16 to 64")
    return found


def quote(text: str) -> str:
    escaped = (c if c.isprintable() and c not in '"\\' else _escape(c) for c in text)
    return f'"{"".join(escaped)}"'


def _escape(letter: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in letter.encode(errors="replace"))


def spell_number(value: bool | float) -> str:
    return str(value).lower()


def _infix(sign: str, dtype: DType | None = None) -> Callable[[Any, Any], Expr]:
    return lambda a, b: apply(f"({{}} {sign} {{}})", a, b, dtype=dtype)


def _reflected(sign: str) -> Callable[[Any, Any], Expr]:
    return lambda a, b: _infix(sign)(b, a)


class Expr:
    """`form` has a {} for each operand. Those that are no Expr are spelled by the op's scope."""

    __slots__ = ("dtype", "form", "operands", "value")

    def __init__(self, dtype: DType, form: str, operands: Sequence[Any] = ()) -> None:
        self.dtype = dtype
        self.form = form
        self.operands = operands
        self.value: Any = None  # The Python number of a literal.

    __add__, __radd__ = _infix("+"), _reflected("+")
    __sub__, __rsub__ = _infix("-"), _reflected("-")
    __mul__, __rmul__ = _infix("*"), _reflected("*")
    __truediv__, __rtruediv__ = _infix("/"), _reflected("/")
    __floordiv__, __mod__, __xor__ = _infix("//"), _infix("%"), _infix("^")
    __lt__, __le__ = _infix("<", BOOL), _infix("<=", BOOL)
    __gt__, __ge__ = _infix(">", BOOL), _infix(">=", BOOL)
    equals, differs = _infix("==", BOOL), _infix("!=", BOOL)

    def __and__(self, other: Any) -> Any:
        return self if other is True else False if other is False else _infix("&")(self, other)

    def __or__(self, other: Any) -> Any:
        return True if other is True else self if other is False else _infix("|")(self, other)

    __rand__, __ror__ = __and__, __or__

    def __neg__(self) -> Expr:
        return apply("(-{})", self)

    def __invert__(self) -> Expr:
        return apply("(~{})", self)

    def __abs__(self) -> Expr:
        return call("abs", self)


# A position along an axis, and one for each axis.
Position: TypeAlias = "Extent | Expr"
Index: TypeAlias = "tuple[Position, ...]"
Condition: TypeAlias = "bool | Expr"


def literal(value: Any, dtype: DType) -> Expr:
    with np.errstate(all="ignore"):
        number = np.asarray(value).astype(dtype).item()
    result = Expr(dtype, f"{ELEMENT_NAMES[dtype]}({spell_number(number)})")
    result.value = number
    return result


def lift(value: Any, dtype: DType = I64) -> Expr:
    """A number or an extent gets `dtype`."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, Dim):
        return cast(Expr(I64, "({})", [value]), dtype)
    return literal(value, dtype)


def cast(x: Expr, dtype: DType) -> Expr:
    if x.dtype == dtype:
        return x
    if x.value is not None:
        return literal(x.value, dtype)
    return Expr(dtype, ELEMENT_NAMES[dtype] + "({})", [x])


def bitcast(x: Expr, dtype: DType) -> Expr:
    return Expr(dtype, f"bitcast({ELEMENT_NAMES[dtype]}, {{}})", [x])


def _peers(operands: Sequence[Any]) -> list[Expr]:
    dtype = next((x.dtype for x in operands if isinstance(x, Expr)), I64)
    return [lift(x, dtype) for x in operands]


def apply(form: str, *operands: Any, dtype: DType | None = None) -> Expr:
    peers = _peers(operands)
    return Expr(peers[0].dtype if dtype is None else dtype, form, peers)


def holes(count: int) -> str:
    return ", ".join(["{}"] * count)


def call(name: str, *operands: Any) -> Expr:
    return apply(f"{name}({holes(len(operands))})", *operands)


def _choose(name: str, condition: Condition, a: Any, b: Any) -> Expr:
    a, b = _peers((a, b))
    if isinstance(condition, bool):
        return lift(a if condition else b)
    return Expr(a.dtype, name + "({}, {}, {})", [condition, a, b])


def select(condition: Condition, a: Any, b: Any) -> Expr:
    return _choose("select", condition, a, b)


def guard(condition: Condition, a: Any, b: Any) -> Expr:
    """Evaluates only the side that is chosen."""
    return _choose("if", condition, a, b)


def checked(condition: Condition, value: Expr, message: str) -> Expr:
    """Fails the call, naming the user's line, where the condition does not hold."""
    text = quote(f"{user_line()}: {message}").replace("{", "{{").replace("}", "}}")
    return guard(condition, value, Expr(value.dtype, f"fail({ELEMENT_NAMES[value.dtype]}, {text})"))


def less(a: Position, b: Position) -> Condition:
    known = None if isinstance(a, Expr) or isinstance(b, Expr) else dimensions.decide_less(a, b)
    return lift(a) < b if known is None else known


def equal(a: Extent, b: Extent) -> Condition:
    known = dimensions.decide_equal(a, b)
    return lift(a).equals(b) if known is None else known


def within(position: Position, extent: Extent) -> Condition:
    inside: Condition = less(-1, position) & less(position, extent)
    return inside


def spell(root: Expr, spell_leaf: Callable[[Any], str]) -> str:
    """Parts that are used twice are named, so that the text is as small as the graph."""
    uses: Counter[int] = Counter()
    order: list[Expr] = []
    pending = [(root, False)]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order.append(node)
            continue
        uses[id(node)] += 1
        if uses[id(node)] == 1:
            pending.append((node, True))
            pending += [(x, False) for x in reversed(node.operands) if isinstance(x, Expr)]

    bindings: list[str] = []
    spelled: dict[int, tuple[str, int]] = {}
    for node in order:
        parts = [
            spelled[id(x)] if isinstance(x, Expr) else (spell_leaf(x), 0) for x in node.operands
        ]
        text = node.form.format(*(text for text, _ in parts))
        depth = 1 + max((depth for _, depth in parts), default=0)
        if depth > (1 if uses[id(node)] > 1 else _MOST_NESTING):
            bindings.append(f"let _t{len(bindings)} = {text} in ")
            text, depth = f"_t{len(bindings) - 1}", 0
        spelled[id(node)] = text, depth
    return "".join(bindings) + spelled[id(root)][0]
