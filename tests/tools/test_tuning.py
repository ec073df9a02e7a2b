"""plait-compile --tune and --tuning, and the tuning file."""

import re

import numpy as np
import pytest

PROGRAM = """
function main {
  %x = input f32[256, 512]
  %y = compute f32[256, 512] (i, j) tanh(%x[i, j]) * exp(%x[i, j]) from "work"
  return %y
}
"""
X = np.random.default_rng(0).standard_normal((256, 512)).astype(np.float32)
# As the first release wrote it, for PROGRAM. Later ones must read it, and find that kernel in it.
KEY = "c06af2a41e1d929a"
FIRST_RELEASE = f"""plait-tuning 1
x86-64-v2 {KEY} share=7 unroll=2  # 9% less on some processor: f32[256, 512] work
cuda 0123456789abcdef pieces=4 tile_rows=32  # 20% less on some card: f32[64, 64] other
"""
V2 = "--device=cpu,arch=x86-64-v2"


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.pir"
    path.write_text(PROGRAM)
    return path


@pytest.fixture
def build(run_tool, model, tmp_path):
    """build(flags...) gives what the compiler said, and the schedule of the model's kernel."""

    def run(*flags):
        dump = tmp_path / "dump"
        said = run_tool(
            "plait-compile", model, "-o", tmp_path / "model.plait", f"--dump={dump}", *flags
        ).stderr
        return said, next(dump.glob("kernel0*.schedule")).read_text()

    return run


def field(name, schedule):
    return re.search(rf"^{name}: (.*)", schedule, re.MULTILINE)[1]


def test_a_tuned_module_is_right_and_repeatable_and_other_lines_stay(build, run_module, tmp_path):
    _, schedule = build()
    site = f"{field('target', schedule)} {field('key', schedule)}"
    file = tmp_path / "model.tuning"
    others = "# Mine.\nplait-tuning 1\nvulkan 0123456789abcdef team=8  # Also mine.\n"
    file.write_text(f"{others}{site} vector_axis=0\n")

    # What wins is up to the clock. search_test.cc checks the search without one.
    build("--tune")
    assert re.fullmatch(rf"{others}{site} .*\n", file.read_text())
    tuned = (tmp_path / "model.plait").read_bytes()
    [y] = run_module(tmp_path / "model.plait", {"x": X})
    np.testing.assert_allclose(y, np.tanh(X) * np.exp(X), rtol=1e-5, atol=1e-6)

    said, _ = build(f"--tuning={file}")
    assert "used 1 of 2" in said
    assert (tmp_path / "model.plait").read_bytes() == tuned


def test_tuning_runs_on_each_kind_of_device(build, kind, tmp_path):
    file = tmp_path / "new.tuning"
    said, _ = build(f"--device={kind}", f"--tune={file}", "--tune-time=1us")
    assert "a longer --tune-time would try more" in said
    assert file.read_text() == "plait-tuning 1\n"


@pytest.mark.parametrize(
    "text",
    [
        FIRST_RELEASE.encode(),
        FIRST_RELEASE.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        FIRST_RELEASE.replace(" ", "\t").replace("=", " = ").upper().rstrip().encode(),
        FIRST_RELEASE.encode("utf-16"),
        (FIRST_RELEASE.replace("share=7", "share=3") + FIRST_RELEASE).encode(),
    ],
    ids=["as written", "from Windows", "retyped", "UTF-16", "joined"],
)
def test_a_file_of_the_first_release_applies(build, tmp_path, text):
    (tmp_path / "old").write_bytes(text)
    said, schedule = build(V2, f"--tuning={tmp_path / 'old'}")
    assert "used 1 of 2" in said
    assert "passed over" not in said
    assert "choice: share=7 " in schedule
    assert "schedule: 2 x 4 lanes" in schedule


def test_what_is_unknown_or_illegal_is_passed_over(build, tmp_path):
    file = tmp_path / "odd"
    file.write_text(f"plait-tuning 1\n\nx86-64-v2 {KEY} unroll=3 shore=2 share=5\n")
    said, schedule = build(V2, f"--tuning={file}")
    assert f"{file}:3: passed over unroll=3: the legal values are 1, 2, 4" in said
    assert 'passed over shore=2: there is no such choice here (did you mean "share"?)' in said
    assert "choice: unroll=1 " in schedule
    assert "choice: share=5 " in schedule


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PROGRAM, ':2: expected "plait-tuning 1"'),
        ("plait-tuning 2\n", ":1: format version 2 needs a later release"),
        ("plait-tuning 1\ncuda 0123 team=2\n", ":2: expected a target and then a key"),
        (f"plait-tuning 1\ncuda {KEY} team\n", ':2: expected NAME=NUMBER, got "team"'),
        (f"plait-tuning 1\ncuda {KEY} team=1.5\n", ':2: "team": expected a whole number'),
        (f"plait-tuning 1\ncuda {KEY} team=1 team=2\n", ':2: "team" is given twice'),
        ("\0\1", ": is binary data, not a tuning file"),
    ],
)
def test_a_bad_file_is_refused_and_left_alone(error_of, model, tmp_path, text, message):
    file = tmp_path / "bad"
    file.write_text(text)
    for flag in ("--tune", "--tuning"):
        said = error_of("plait-compile", model, "-o", tmp_path / "out", f"{flag}={file}")
        assert f"{file}{message}" in said
    assert file.read_text() == text


def test_bad_flags_are_refused(error_of, model, tmp_path):
    out = tmp_path / "out"
    for flags, message in [
        ([f"--tuning={tmp_path / 'absent'}"], "absent: cannot open"),
        (["--tuning=/dev/null"], "/dev/null: "),
        ([f"--tune={tmp_path / 'no' / 'folder'}"], "folder: "),
        ([f"--tune={out}"], "would replace the tuning file"),
        (["--tune-time=5s"], "need --tune"),
        (["--tune", "--tune-time=5"], "such as 30s"),
        (["--tune", "--tune-function=other"], '"other"'),
        (["--tune", "--tune-input=2xf32"], "while tuning"),
    ]:
        assert message in error_of("plait-compile", model, "-o", out, *flags)
    assert sorted(tmp_path.iterdir()) == [model]
