"""Makes a wheel stand alone: adds the libraries that it needs, their licences, and its true tag."""

import hashlib
import importlib.metadata
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

# The machine's own must be used, since its graphics drivers may need newer ones than ours.
SYSTEM_LIBRARY = re.compile(
    r"(ld-linux.*|libc|libm|libdl|librt|libpthread|libstdc\+\+|libgcc_s)\.so"
)

# It is opened only for several ranks, and must then use the MPI that started them.
MPI_PLUGIN = "libplait-mpi.so"

# manylinux names only a glibc, and implies a libstdc++. From 2.35 on, that is at least this one.
MANYLINUX_GLIBC, MANYLINUX_GLIBCXX = (2, 35), (3, 4, 30)


def run(*command: str | Path) -> str:
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    environment = os.environ | {"PATH": path, "LC_ALL": "C"}
    return subprocess.check_output(command, text=True, env=environment)


def binaries_in(folder: Path) -> list[Path]:
    def is_binary(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MPI_PLUGIN)
    return sorted(filter(is_binary, files))


def outside_libraries(package: Path) -> dict[str, Path]:
    """By the names under which they are asked for."""
    listing = run("ldd", *binaries_in(package))
    if lost := re.search(r"(\S+) => not found", listing):
        sys.exit(f"The wheel needs {lost[1]}, which the dynamic loader does not find.")
    found = {name: Path(path) for name, path in re.findall(r"(\S+) => (.+) \(0x", listing)}
    return {
        name: path.resolve()
        for name, path in found.items()
        if not SYSTEM_LIBRARY.match(name) and not path.resolve().is_relative_to(package)
    }


def add_libraries(package: Path, libraries: dict[str, Path]) -> None:
    """Under names of their own: the loader takes any library of the same name for the same one."""
    names = {}
    for name, source in libraries.items():
        digest = hashlib.sha256(source.read_bytes()).hexdigest()[:8]
        names[name] = name.replace(".so", f"-plait-{digest}.so", 1)
        copy = shutil.copyfile(source, package / "lib" / names[name])
        run("patchelf", "--set-soname", names[name], "--set-rpath", "$ORIGIN", copy)
    for file in binaries_in(package):
        needed = [name for name in run("patchelf", "--print-needed", file).split() if name in names]
        if needed:
            run("patchelf", *(w for n in needed for w in ("--replace-needed", n, names[n])), file)


def isolate_onetbb(package: Path, renames: Path) -> None:
    """It is the one library that Python's process loads with ours.

    If a host has made its own oneTBB global, the loader would bind to that one whatever our file is
    called, and Plait's limits on threads would become the host's. So the symbols are renamed too.
    """
    (library,) = package.glob("lib/libtbb-*")
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    renames.write_text("".join(f"{name} {name}.plait\n" for name in symbols if "3tbb" in name))
    for file in binaries_in(package):
        if file == library or library.name in run("patchelf", "--print-needed", file):
            run("patchelf", "--rename-dynamic-symbols", renames, file)


def add_notices(libraries: Iterable[Path], folder: Path) -> None:
    """Those that dpkg knows, and the texts of the licences that any of the notices only names."""
    folder.mkdir(exist_ok=True)
    for library in libraries:
        try:
            package = run("dpkg-query", "-S", f"*/{library.name}").partition(":")[0]
            shutil.copyfile(f"/usr/share/doc/{package}/copyright", folder / package)
        except (OSError, subprocess.CalledProcessError):
            print(f"The wheel has no licence notice for {library}.", file=sys.stderr)
    notices = "".join(notice.read_text(errors="replace") for notice in folder.iterdir())
    for text in Path("/usr/share/common-licenses").glob("*"):
        if re.search(rf"{re.escape(str(text))}(?![\w-]|\.\d)", notices):
            shutil.copyfile(text, folder / text.name)


def add_nanobind_notices(folder: Path) -> None:
    nanobind = importlib.metadata.distribution("nanobind")
    (folder / "nanobind").write_text(nanobind.read_text("licenses/LICENSE") or "")
    header = nanobind.locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h")
    (folder / "robin-map").write_text("".join(header.read_text().partition("*/")[:2]))


def platform_tag(package: Path) -> str:
    listing = run("readelf", "--version-info", "--wide", *binaries_in(package))

    def newest(library: str) -> tuple[int, ...]:
        versions = re.findall(rf"Name: {library}_([\d.]+) ", listing)
        return max((tuple(map(int, version.split("."))) for version in versions), default=())

    if not newest("GLIBC") or newest("GLIBCXX") > MANYLINUX_GLIBCXX:
        return f"linux_{platform.machine()}"
    major, minor, *_ = max(newest("GLIBC"), MANYLINUX_GLIBC)
    return f"manylinux_{major}_{minor}_{platform.machine()}"


def bundle(bare: Path, destination: Path) -> Path:
    """Works in the folder of the wheel `bare`. Gives the path of the new one."""
    work = bare.parent.resolve()
    run(sys.executable, "-m", "wheel", "unpack", bare, "--dest", work / "unpacked")
    (root,) = (work / "unpacked").iterdir()
    (metadata,) = root.glob("*.dist-info")
    package = root / "plait"

    libraries = outside_libraries(package)
    add_libraries(package, libraries)
    isolate_onetbb(package, work / "renames.txt")
    add_notices(libraries.values(), metadata / "licenses")
    add_nanobind_notices(metadata / "licenses")
    header = (metadata / "WHEEL").read_text()
    header = re.sub(r"(?m)^(Tag: \w+-\w+)-.*", rf"\1-{platform_tag(package)}", header)
    (metadata / "WHEEL").write_text(header)

    bare.unlink()
    run(sys.executable, "-m", "wheel", "pack", root, "--dest-dir", work)
    (packed,) = work.glob("*.whl")
    destination.mkdir(parents=True, exist_ok=True)
    return Path(shutil.move(packed, destination / packed.name))
