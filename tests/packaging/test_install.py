"""`cmake --install`, and applications that use the result. scripts/test-packages has the rest."""

import os
import re
import shutil
from pathlib import Path

import pytest

from benchmarks.models import ROOT
from benchmarks.tools import CommandError, build_folder, run_command

pytestmark = pytest.mark.unsanitized("what is installed must need no sanitizer's runtime")

APPLICATION = Path(__file__).with_name("application")
SAMPLE = ROOT / "samples/embed_c/main.c"
MODEL = ROOT / "samples/two_devices/model.pir"


def install(folder, *components):
    """The prefix is moved afterwards, so nothing can depend on where it was."""
    for component in components:
        place = ["--prefix", folder / "first", "--component", component]
        run_command(["cmake", "--install", build_folder(), *place])
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("prefix"), "runtime", "compiler")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libplait.a")).parent


@pytest.fixture(scope="module")
def version(prefix):
    return run_command([prefix / "bin/plait-compile", "--version"]).split()[1]


@pytest.fixture(scope="module")
def module(prefix):
    run_command([prefix / "bin/plait-compile", MODEL, "-o", prefix.parent / "model.plait"])
    return prefix.parent / "model.plait"


def needed_by(file):
    return re.findall(r"NEEDED.*\[(lib.*?)\.so", run_command(["readelf", "-d", file]))


def check_programs(shared, static, module):
    assert "libplait" in needed_by(shared)
    assert "libplait" not in needed_by(static)
    for program in shared, static:
        assert "shape [2, 3]" in run_command([program, module])


def configure(folder, prefix, version):
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWANTED_VERSION={version}"]
    run_command(
        ["cmake", "-GNinja", "-S", APPLICATION, "-B", folder, f"-DSAMPLE={SAMPLE}", *settings]
    )


def test_cmake_finds_both_libraries_and_checks_the_version(prefix, version, module, tmp_path):
    configure(tmp_path, prefix, version)
    run_command(["cmake", "--build", tmp_path])
    check_programs(tmp_path / "cmake-shared", tmp_path / "cmake-static", module)
    with pytest.raises(CommandError, match=f"version: {version}"):
        configure(tmp_path, prefix, "1000")


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="pkg-config is not installed")
def test_pkg_config_finds_both_libraries(libraries, version, module, tmp_path, monkeypatch):
    monkeypatch.setenv("PKG_CONFIG_PATH", str(libraries / "pkgconfig"))
    assert run_command(["pkg-config", "--modversion", "plait"]).strip() == version
    settings = [f"SAMPLE={SAMPLE}", f"LDFLAGS=-Wl,-rpath,{libraries}"]
    run_command(["make", "-C", tmp_path, "-f", APPLICATION / "Makefile", *settings])
    check_programs(tmp_path / "pkg-config-shared", tmp_path / "pkg-config-static", module)


def test_the_archive_shows_only_the_c_api(libraries):
    listing = run_command(["nm", "-gj", "--defined-only", libraries / "libplait.a"]).split()
    shared = run_command(["nm", "-Dj", "--defined-only", libraries / "libplait.so"]).split()
    assert set(listing) - {"plait.o:"} == set(shared)


def test_the_shared_library_needs_only_onetbb(libraries):
    system = {"libc", "libm", "libstdc++", "libgcc_s"}
    assert set(needed_by(libraries / "libplait.so")) - system == {"libtbb"}


def test_tools_use_nothing_of_the_build(prefix):
    for file in [*prefix.glob("bin/*"), *prefix.rglob("*.so")]:
        listing = run_command(["env", "-u", "LD_LIBRARY_PATH", "ldd", file])
        assert "not found" not in listing
        assert os.fspath(build_folder()) not in listing


def test_the_compiler_finds_its_mlir_parser(prefix, tmp_path):
    model, module = Path(__file__).with_name("double.mlir"), tmp_path / "double.plait"
    run_command([prefix / "bin/plait-compile", model, "-o", module])
    run = [prefix / "bin/plait-run-module", f"--module={module}", "--input=2xf32=1 2"]
    assert "2xf32=2 4" in run_command(run)


def test_the_runtime_comes_without_llvm(tmp_path):
    prefix = install(tmp_path, "runtime")
    tools = list(prefix.glob("bin/*"))
    assert prefix / "bin/plait-run-module" in tools
    assert not re.search("LLVM|MLIR", run_command(["ldd", *tools, *prefix.rglob("*.so")]))
