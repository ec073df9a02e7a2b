"""Finds the node at which two runs of a model part, or at which a NaN begins.

Errors grow along a model, so the first value that differs need not be at fault. A node is at fault
if it also differs when the reference is given the very inputs that it had.
"""

import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import tools
from benchmarks.check.onnx_graph import Graph
from benchmarks.reference import TOLERANCE, Array, relative_error, worst_error
from benchmarks.runners import Inputs, Runner

Values = dict[str, Array]

# Beyond this, a float is a mask's stand-in for infinity, beside which any error would look small.
MASKED = 1e30
NODES_IN_EXCERPT = 256


def error_of(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape or expected.dtype not in (np.float32, np.float64):
        return relative_error(actual, expected)
    huge = np.abs(expected) > MASKED
    if not huge.any():
        return relative_error(actual, expected)
    return max(relative_error(actual[part], expected[part]) for part in (huge, ~huge))


def is_wrong(actual: Array, expected: Array) -> bool:
    """For the output of one node. TOLERANCE is finer than a half float."""
    limit = 4 * float(np.finfo(np.float16).eps) if expected.dtype == np.float16 else TOLERANCE
    return error_of(actual, expected) > limit


def has_nan(value: Array) -> bool:
    return value.dtype.kind == "f" and bool(np.isnan(value).any())


def type_of(value: Array) -> str:
    return f"{value.dtype}{list(value.shape)}"


def describe_value(value: Array) -> str:
    if value.size == 0:
        return type_of(value)
    numbers = value[~np.isnan(value)] if has_nan(value) else value
    text = type_of(value)
    if numbers.size > 0:
        text += f", from {float(numbers.min()):.6g} to {float(numbers.max()):.6g}"
    return text + (f", {value.size - numbers.size} NaN" if has_nan(value) else "")


def describe_difference(actual: Array, expected: Array) -> str:
    if type_of(actual) != type_of(expected):
        return f"is {type_of(actual)}, and should be {type_of(expected)}"
    a, e = actual.astype(np.float64), expected.astype(np.float64)
    same = (actual == expected) | (np.isnan(a) & np.isnan(e))
    with np.errstate(invalid="ignore"):
        gaps = np.where(same, 0, np.where(np.isnan(a - e), np.inf, np.abs(a - e)))
    largest = np.abs(e[np.abs(e) < MASKED]).max(initial=0)
    count = np.count_nonzero(gaps > TOLERANCE * largest if expected.dtype.kind == "f" else ~same)
    worst = tuple(map(int, np.unravel_index(np.argmax(gaps), actual.shape)))
    size = f", off by {gaps[worst] / largest:.1e} of the largest magnitude"
    return (
        f"{type_of(actual)}: {count} of {actual.size} elements differ; the worst, at {list(worst)},"
        f" is {actual[worst]!s} for {expected[worst]!s}"
        + (size if largest > 0 and np.isfinite(gaps[worst]) else "")
    )


class Search:
    def __init__(self, model: Path, inputs: Inputs, subject: Runner, reference: Runner) -> None:
        self.graph, self.inputs = Graph(model), inputs
        self.subject, self.reference = subject, reference
        self.keepable = self.graph.keepable()

    def run(self, runner: Runner, kept: Sequence[str]) -> Values:
        results = runner(self.graph.path, self.inputs, kept)
        return {**self.inputs, **dict(zip([*self.graph.outputs, *kept], results, strict=True))}

    def outputs_of(self, values: Values) -> list[Array]:
        return [values[name] for name in self.graph.outputs]

    def recompute(self, names: list[str], values: Values) -> Iterator[tuple[str, Array]]:
        """What the reference makes of each name, from the other `values`."""
        if len(names) <= NODES_IN_EXCERPT:
            try:
                with tempfile.TemporaryDirectory() as folder:
                    excerpt = Path(folder) / "excerpt.onnx"
                    inputs = self.graph.write_excerpt(names, values, excerpt)
                    results = self.reference(excerpt, inputs, ()) if names else []
            except tools.CommandError:
                # Past a fault, a node may have inputs that the reference refuses.
                if len(names) == 1:
                    raise
            else:
                yield from zip(names, results, strict=True)
                return
        yield from self.recompute(names[: len(names) // 2], values)
        yield from self.recompute(names[len(names) // 2 :], values)

    def computed(self, values: Values) -> list[str]:
        return [name for name in self.graph.producer if name in values]

    def describe_inputs(self, n: int, values: Values) -> list[str]:
        """The nearest values before it that were kept."""
        group = self.graph.ancestors(self.graph.nodes[n].output, lambda name: name not in values)
        names = dict.fromkeys(name for other in group for name in self.graph.uses[other])
        return [f'  input "{x}": {describe_value(values[x])}' for x in names if x in values]

    def blame(self, values: Values, truth: Values) -> list[str] | None:
        """About the first node at fault, if there is one."""
        suspects = [name for name in self.computed(values) if is_wrong(values[name], truth[name])]
        for name, expected in self.recompute(suspects, values):
            if not is_wrong(values[name], expected):
                continue
            n = self.graph.producer[name]
            verb = "turns NaN" if has_nan(values[name]) and not has_nan(expected) else "differs"
            group = self.graph.ancestors([name], lambda used: used not in values)
            return [
                f"The first to go wrong is {self.graph.label(n)}: it {verb} given the same inputs.",
                *self.describe_inputs(n, values),
                *(
                    f"  computed together with {self.graph.label(other)}"
                    for other in group
                    if other != n and self.graph.nodes[other].op_type != "Constant"
                ),
                f'  output "{name}" {describe_difference(values[name], expected)}',
            ]
        return None

    def describe_rounding(self, values: Values, truth: Values) -> list[str]:
        errors = {name: error_of(values[name], truth[name]) for name in self.computed(values)}

        def before(name: str) -> float:
            used = self.graph.uses[self.graph.producer[name]]
            return max((errors.get(other, 0) for other in used), default=0)

        def describe(verb: str, name: str) -> list[str]:
            n = self.graph.producer[name]
            return [
                f"It {verb} at {self.graph.label(n)}, whose inputs are off by {before(name):.1e}.",
                *self.describe_inputs(n, values),
                f'  output "{name}" {describe_difference(values[name], truth[name])}',
            ]

        beyond = [name for name, error in errors.items() if error > TOLERANCE]
        grown = (name for name in beyond if errors[name] > before(name))
        steepest = max(grown, key=lambda name: errors[name] / max(before(name), TOLERANCE))
        return [
            "No node goes wrong given the same inputs, so this is rounding that has grown.",
            *describe("first shows", beyond[0]),
            *(describe("grows most", steepest) if steepest != beyond[0] else []),
        ]

    def narrow(self, truth: Values, limit: float) -> Values:
        """Keeps all but a short run of values, such that the outputs are still beyond `limit`."""
        names = self.keepable

        def fails_without(start: int, end: int) -> bool:
            values = self.run(self.subject, names[:start] + names[end:])
            return worst_error(self.outputs_of(values), self.outputs_of(truth)) > limit

        count = len(names)
        start = bisect_left(range(count), True, 1, key=lambda n: not fails_without(n, count)) - 1
        end = bisect_left(range(count), True, start + 1, key=lambda n: fails_without(start, n))
        return self.run(self.subject, names[:start] + names[end:])

    def explain(self, actual: list[Array], expected: list[Array]) -> list[str]:
        """Why the outputs differ that the two gave with nothing kept."""
        truth = self.run(self.reference, self.keepable)
        values = self.run(self.subject, self.keepable)
        if lines := self.blame(values, truth):
            return lines
        remaining = worst_error(self.outputs_of(values), self.outputs_of(truth))
        # Rounding that grows comes out much the same, however the nodes are fused.
        limit = max(TOLERANCE, 10 * remaining)
        if remaining > TOLERANCE and worst_error(actual, expected) <= limit:
            return self.describe_rounding(values, truth)
        if worst_error(actual, self.outputs_of(truth)) <= limit:
            return ["It is the reference that changes when values are kept. Exchange the two."]
        values = self.narrow(truth, limit)
        hidden = sum(name not in values for name in self.keepable)
        if worst_error(self.outputs_of(values), self.outputs_of(truth)) <= limit:
            return ["The difference does not come again: it may depend on timing or on chance."]
        return [
            "Keeping every value hides the difference, as it changes what is fused and placed."
            f" It shows with all but {hidden} kept.",
            *(self.blame(values, truth) or self.describe_rounding(values, truth)),
        ]

    def trace_nan(self) -> list[str]:
        """Where a NaN in the outputs begins. One that is masked on the way is passed over."""
        values = self.run(self.subject, self.keepable)

        def may_be_nan(name: str) -> bool:
            return name not in values or has_nan(values[name])

        for n in self.graph.ancestors(filter(may_be_nan, self.graph.outputs), may_be_nan):
            for name in self.graph.nodes[n].output:
                if name in values and has_nan(values[name]):
                    return [
                        f"The first to give NaN is {self.graph.label(n)}.",
                        *self.describe_inputs(n, values),
                        f'  output "{name}": {describe_value(values[name])}',
                    ]
        return ["No node gives NaN when every value is kept."]
