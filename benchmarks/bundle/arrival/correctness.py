"""The test suites and the numerical cases. After a crash, each goes on with what is left."""

import re
from collections.abc import Iterator, Sequence

from .machine import Device, Machine
from .manifest import Case
from .report import Finding, Verdict

HANG_SECONDS = 30

# A test's name, what it printed, and how it ended, if it did.
TEST = re.compile(
    r"^\[ RUN      \] (\S+)\n(.*?)(?:^\[ +(OK|FAILED|SKIPPED) +\] \1([^\n]*)|\Z)",
    re.MULTILINE | re.DOTALL,
)


def summary(check: str, passed: int, failures: Sequence[str]) -> Finding:
    if failures or not passed:
        detail = f"{passed} passed, {len(failures)} failed; see below"
        return Finding(check, Verdict.FAILED, detail, "\n\n".join(failures))
    return Finding(check, Verdict.PASSED, f"all {passed}")


def run_suite(machine: Machine, check: str, program: str, **variables: str) -> Iterator[Finding]:
    """A GoogleTest program."""
    passed = 0
    started: list[str] = []
    failures: list[str] = []
    skips: dict[str, int] = {}
    while True:
        flags = "--gtest_color=no", "--gtest_filter=-" + ":".join(started)
        outcome = machine.run(program, *flags, **variables)
        tests = TEST.findall(outcome.output)
        for name, printed, end, parameter in tests:
            started.append(name)
            if end == "OK":
                passed += 1
            elif end == "SKIPPED":
                reason = printed.strip().splitlines()[-1]
                skips[reason] = skips.get(reason, 0) + 1
            else:
                failures.append(f"{name}{parameter}\n{printed}{'' if end else outcome.reason}")
        was_cut_short = bool(tests) and not tests[-1][2]
        if was_cut_short and outcome.status is not None:
            continue
        if outcome.status != 0 and not was_cut_short and (outcome.status != 1 or not failures):
            failures.append(f"{program}: {outcome.reason}\n{outcome.output[-1000:]}")
        break
    if passed or failures or not skips:
        yield summary(check, passed, failures)
    for reason, count in skips.items():
        yield Finding(f"{check}, {count} of them", Verdict.SKIPPED, reason)


def conformance(machine: Machine, device: Device) -> Iterator[Finding]:
    """Paired with CPUs, and with the first other device of each kind."""

    # The rig watches its "vulkan" with a verifier of barriers, and any validation layers.
    def subject(it: Device) -> str:
        return "vulkan" if it.spec == "vulkan:0" else it.spec

    others = {it.kind: it for it in reversed(machine.devices) if it != device}
    subjects = [subject(device), "cpu", "cpu,memory=private", *map(subject, others.values())]
    return run_suite(machine, "conformance", "conformance_test", PLAIT_SUBJECTS=" ".join(subjects))


def driver_tests(machine: Machine, device: Device) -> Iterator[Finding]:
    if device.index != 0:
        yield Finding("driver tests", Verdict.SKIPPED, f"they run only on {device.kind}:0")
        return
    yield from run_suite(machine, "driver tests", f"{device.kind}_driver_test")
    if device.kind != "cuda":
        return
    if (machine.root / "bin/exchange_test").exists():
        yield from run_suite(machine, "streams and DLPack", "exchange_test")
    else:
        yield Finding("streams and DLPack", Verdict.SKIPPED, "packed without DLPack's header")


def numerical_cases(machine: Machine, device: Device, cases: Sequence[Case]) -> Iterator[Finding]:
    passed = 0
    failures: list[str] = []
    while cases:
        flags = [f"--device={device.spec}", f"--hang_seconds={HANG_SECONDS}"]
        outcome = machine.run("plait-replay", *flags, *(f"--case={c['stem']}" for c in cases))
        lines = [line[6:] for line in outcome.output.splitlines() if line.startswith("case: ")]
        if outcome.status is None:
            failures.append(f"{len(cases) - len(lines)} cases were not run: {outcome.reason}")
        elif outcome.status < 0 and len(lines) == len(cases):
            failures.append(f"after the last case, {outcome.reason}")
        elif outcome.status < 0 or not lines:
            lines.append(outcome.reason)
        for case, line in zip(cases, lines, strict=False):
            passed += line == "ok"
            if line != "ok":
                failures.append(f"{case['name']}\n{case['stem']}: {line}")
        cases = [] if outcome.status is None else cases[len(lines) :]
    yield summary("numerical cases", passed, failures)
