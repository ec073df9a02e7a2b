import onnx
import pytest

from benchmarks import tools


@pytest.fixture(scope="session")
def confined():
    """What goes before a tool to give it a small stack and 2 GiB of address space.

    A sanitizer reserves far more address space than that, so its builds get only the small stack.
    """
    is_sanitized = tools.build_setting("PLAIT_SANITIZER")
    limits = "ulimit -s 256" + ("" if is_sanitized else " && ulimit -v 2097152")
    return ["sh", "-c", f'{limits} && exec "$@"', "sh"]


@pytest.fixture
def write(tmp_path):
    """write(contents, name) gives the path. A model needs no name."""

    def run(contents, name="model.onnx"):
        if isinstance(contents, onnx.ModelProto):
            contents = contents.SerializeToString()
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return run


@pytest.fixture
def accepts(run_tool, confined, tmp_path):
    """accepts(source, flags...) compiles it while confined, and gives the output's path."""

    def run(source, *flags):
        run_tool("plait-compile", source, "-o", tmp_path / "out", *flags, prefix=confined)
        return tmp_path / "out"

    return run


@pytest.fixture
def refusal(error_of, confined, tmp_path):
    """refusal(source, flags...) gives the confined compiler's error, without the folder."""

    def run(source, *flags):
        message = error_of("plait-compile", source, "-o", tmp_path / "no", *flags, prefix=confined)
        assert not (tmp_path / "no").exists()
        return message.replace(f"{tmp_path}/", "")

    return run
