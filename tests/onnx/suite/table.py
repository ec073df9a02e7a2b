"""Writes the page of the docs that lists the operators, from the verdicts on each device."""

import re
from collections import Counter, defaultdict

import onnx

from benchmarks import models, tools
from tests.onnx.suite.verdicts import FAILED, LISTED, OUTCOMES, PASSED, REFUSED

PAGE = models.ROOT / "docs" / "onnx-operators.md"

INTRODUCTION = """# ONNX operators

How Plait does on the node tests of onnx {version}, at their own tolerances, with every graph input
given at run time. `scripts/node-tests --write-table` writes this page; [ONNX](onnx.md) describes
the command. `vulkan` is lavapipe and `cuda` is the emulator.

*Core* cases use only the default domain, and take and give only tensors of bool, f16, bf16, f32,
f64 or 8- to 64-bit integers. A *refused* case is an error when compiling, which names what Plait
lacks. A *listed* one compiles, but cannot match for the reason below."""


def markdown(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def totals(cases, verdicts):
    rows = []
    for kind, by_name in verdicts.items():
        for label, among in ("all", cases), ("core", [case for case in cases if case.is_core]):
            counts = Counter(by_name[case.name].outcome for case in among)
            rows.append([kind, f"{len(among)} {label}", *(counts[each] for each in OUTCOMES)])
    return markdown(["Device", "Cases", *map(str.capitalize, OUTCOMES)], rows)


def gist(verdict):
    """A refusal without the names that are particular to one case."""
    if verdict.outcome != REFUSED:
        return verdict.reason
    return re.sub(
        r'^(node|input|output|initializer) .*?"( \(\S+\))?: | \(\d+ nodes?\)', "", verdict.reason
    )


def operators(cases, verdicts):
    by_operator = defaultdict(list)
    for case in cases:
        by_operator[case.operator].append(case.name)
    rows = []
    for operator, names in sorted(by_operator.items()):
        found = [[by_name[name] for name in names] for by_name in verdicts.values()]
        passes = [sum(verdict.outcome == PASSED for verdict in each) for each in found]
        refusals = {gist(v) for each in found for v in each if v.outcome == REFUSED}
        rows.append([operator, len(names), *passes, "; ".join(sorted(refusals))])
    return markdown(["Operator", "Cases", *verdicts, "Refused because"], rows)


def mismatches(verdicts, outcome):
    names = defaultdict(lambda: defaultdict(list))
    for kind, by_name in verdicts.items():
        for name, verdict in by_name.items():
            if verdict.outcome == outcome:
                names[verdict.reason][name.removeprefix("test_")].append(kind)

    def mention(name, kinds):
        return f"`{name}`" + ("" if len(kinds) == len(verdicts) else f" ({', '.join(kinds)})")

    rows = [
        [reason, " ".join(mention(*pair) for pair in sorted(kinds.items()))]
        for reason, kinds in sorted(names.items())
    ]
    return markdown(["Reason", "Cases"], rows) if rows else "None."


def write_page(cases, verdicts):
    """`verdicts[kind][name]` must be there for every case."""
    parts = [
        INTRODUCTION.format(version=onnx.__version__),
        totals(cases, verdicts),
        "## Cases that pass, by operator",
        operators(cases, verdicts),
        "## Listed cases",
        mismatches(verdicts, LISTED),
        "## Failed cases",
        mismatches(verdicts, FAILED),
    ]
    PAGE.write_text("\n\n".join(parts) + "\n")


def read_passes():
    """From the page: for each operator and each kind of device, how many of its cases pass."""
    rows = re.findall(r"^\| (\S+) \| \d+ ((?:\| \d+ )+)\|", PAGE.read_text(), re.MULTILINE)
    return {
        operator: dict(zip(tools.KINDS, map(int, re.findall(r"\d+", counts)), strict=True))
        for operator, counts in rows
    }
