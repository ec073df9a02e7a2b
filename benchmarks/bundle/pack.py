"""Packs the GPU check bundle: one archive that checks Plait on a machine with a card."""

import argparse
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks import models, tools
from benchmarks.bundle import binaries, cases, kernels, networks
from benchmarks.bundle.arrival import manifest

FOLDER_NAME = "plait-gpu-check"
LARGEST_ARCHIVE = 50_000_000
SOURCES = Path(__file__).parent


def announce(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def version() -> str:
    number = tools.run_command([tools.tool_path("plait-run-module"), "--version"]).split()[-1]
    try:
        commit = tools.run_command(["git", "-C", SOURCES, "describe", "--always", "--dirty"])
    except tools.CommandError:
        return number
    return f"{number} ({commit.strip()})"


def fill(root: Path, scratch: Path, options: argparse.Namespace) -> None:
    shutil.copytree(SOURCES / "arrival", root / "arrival", ignore=shutil.ignore_patterns("*cache*"))
    shutil.copy(SOURCES / "check", root)
    shutil.copy(models.ROOT / "docs" / "gpu-check.md", root / "README.md")
    binaries.pack_binaries(root, options.with_emulator)

    announce("Recording the numerical tests")
    recorder = cases.record(options.cases, scratch / "tests")
    left_out = recorder.left_out
    if options.cases:
        left_out["other numerical cases"] = f"by --cases={options.cases}"
    names = [name for name in networks.NETWORKS if name not in options.without]
    left_out |= dict.fromkeys(options.without, "by --without")

    announce(f"Compiling {len(recorder.recordings)} cases, the kernels and {len(names)} models")
    contents: manifest.Manifest = {
        "version": version(),
        "cases": cases.pack_cases(root, list(recorder.recordings.values())),
        "left_out": left_out,
        "kernels": {size: kernels.pack_kernels(root, size) for size in kernels.SIZES},
        "models": [networks.pack_model(root, name) for name in names],
    }
    (root / manifest.FILE_NAME).write_text(json.dumps(contents))


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def pack(options: argparse.Namespace) -> None:
    with (
        models.whole_or_not_at_all(options.output) as draft,
        tempfile.TemporaryDirectory() as scratch,
    ):
        root = Path(scratch) / FOLDER_NAME
        fill(root, Path(scratch), options)
        with tarfile.open(draft, "w:gz", compresslevel=6) as archive:
            archive.add(root, FOLDER_NAME, filter=without_owner)
        if (size := draft.stat().st_size) >= LARGEST_ARCHIVE:
            raise ValueError(f"the bundle is {size:,} bytes, and must be under {LARGEST_ARCHIVE:,}")
    print(f"Wrote {options.output} ({size / 1e6:.1f} MB). On the machine with the card:\n")
    print(f"  tar xf {options.output.name} && {FOLDER_NAME}/check")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bundle", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    default = tools.build_folder() / f"{FOLDER_NAME}.tar.gz"
    add("-o", "--output", type=Path, default=default, metavar="FILE", help="default: %(default)s")
    add("--cases", default="", metavar="EXPRESSION", help="only these tests, as for pytest -k")
    add("--without", action="append", default=[], choices=networks.NETWORKS, help="omit a model")
    add("--with-emulator", action="store_true", help="add the tests' emulated libcuda")
    try:
        pack(parser.parse_args())
    except (tools.CommandError, OSError, ValueError) as error:
        print(f"bundle: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
