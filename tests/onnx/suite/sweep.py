"""Runs ONNX's node tests, and sorts them into passed, refused by name, listed and failed."""

import argparse
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple

from benchmarks import tools
from tests.onnx.suite import table
from tests.onnx.suite.cases import load_cases
from tests.onnx.suite.verdicts import FAILED, PASSED, Verdict, judge

EXAMPLES = """cuda is the emulated one, unless PLAIT_REAL_CUDA is set. A failure exits with 1.

  scripts/node-tests Resize 'cast.*INT4' --device=vulkan
  scripts/node-tests --again --verbose
  scripts/node-tests --write-table
"""


def parse_options():
    parser = argparse.ArgumentParser(
        prog="scripts/node-tests",
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("filters", nargs="*", type=re.compile, help="operators, or patterns for parts of names")
    add("--device", action="append", choices=tools.KINDS, help="may repeat; the default is cpu")
    add("--again", action="store_true", help="keep the verdict of cases that passed last time")
    add("--verbose", action="store_true", help="also show the refused and the listed cases")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cases to run at once")
    add("--write-table", action="store_true", help=f"run all, and write docs/{table.PAGE.name}")
    options = parser.parse_args()
    if options.write_table and (options.filters or options.device):
        parser.error("--write-table runs every case on every device")
    options.device = tools.KINDS if options.write_table else options.device or ["cpu"]
    return options


def sweep(cases, kind, options):
    """Gives the verdicts by name, and keeps them in the build folder for --again."""
    record = tools.build_folder() / f"node-tests-{kind}.json"
    stored = json.loads(record.read_text()) if record.exists() else {}
    verdicts = {name: Verdict(*fields) for name, fields in stored.items()}
    due = [c for c in cases if not options.again or verdicts.get(c.name) != Verdict(PASSED)]
    pool = ThreadPoolExecutor(options.jobs)
    try:
        for case, verdict in zip(due, pool.map(lambda case: judge(case, kind), due), strict=True):
            verdicts[case.name] = verdict
            if verdict.outcome == FAILED or (options.verbose and verdict.outcome != PASSED):
                print(f"{kind} {verdict.outcome} {case.name}: {verdict.reason}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
        record.write_text(json.dumps({name: astuple(each) for name, each in verdicts.items()}))
    return {case.name: verdicts[case.name] for case in cases}


def main():
    options = parse_options()
    tools.use_emulated_cuda()
    cases = [
        case
        for case in load_cases()
        if not options.filters
        or any(each.fullmatch(case.operator) or each.search(case.name) for each in options.filters)
    ]
    if not cases:
        print("scripts/node-tests: no case matches", file=sys.stderr)
        return 2
    try:
        verdicts = {kind: sweep(cases, kind, options) for kind in options.device}
    except KeyboardInterrupt:
        print("scripts/node-tests: interrupted; --again goes on from here", file=sys.stderr)
        return 2
    print(table.totals(cases, verdicts))
    if options.write_table:
        table.write_page(cases, verdicts)
    return int(any(v.outcome == FAILED for each in verdicts.values() for v in each.values()))


if __name__ == "__main__":
    sys.exit(main())
