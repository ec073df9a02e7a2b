"""Runs the manual's examples: each `pir` block is a file, and each `console` block a session."""

import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["linking.md", "state.md"])
def test_commands_print_what_the_page_says(run_tool, tmp_path, page):
    text = (DOCS / page).read_text()
    for name, program in re.findall(r"```pir\n# (\S+)\n(.*?)```", text, re.DOTALL):
        (tmp_path / name).write_text(program)
    sessions = "".join(re.findall(r"```console\n(.*?)```", text, re.DOTALL))
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", sessions, re.MULTILINE)
    assert steps
    for command, expected in steps:
        result = run_tool(*shlex.split(command), status=None, cwd=tmp_path)
        said = re.sub(r"CPU code for .*\n", "", result.stderr)  # That depends on the machine.
        assert result.stdout + said == expected, command
        assert (result.returncode == 0) != expected.startswith("plait-")
