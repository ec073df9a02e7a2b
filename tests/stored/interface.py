"""All that programs may rely on, as lines: the C ABI, the tools' flags and the Python package.

A later release may add lines, but must keep each one.
"""

import enum
import inspect
import json
import re
import sys
import tempfile
import tomllib
from pathlib import Path

from benchmarks import tools

HEADER = tools.ROOT / "runtime" / "include" / "plait" / "plait.h"

# The objects of the other classes come from the package, and their constructors may change.
CONSTRUCTED_BY_USERS = {
    *("plait.Context", "plait.Parameters"),
    *("plait.InferenceSession", "plait.IOBinding", "plait.RunOptions", "plait.SessionOptions"),
    *(f"plait.program.{name}" for name in ("Dim", "HostFunction", "Program", "Spec", "State")),
}
PROTOCOLS = {"array", "contains", "dlpack", "dlpack_device", "getitem", "iter", "len", "setitem"}


def is_ours(node):
    return node.get("name", "").lower().startswith("plait_")


def children(node, kind):
    return [child for child in node.get("inner", []) if child["kind"] == kind]


def numbers_of(expressions):
    """Their values, as the C compiler has them."""
    prints = "".join(f'printf("%lld\\n", (long long)({it}));' for it in expressions)
    source = f'#include <stddef.h>\n#include <stdio.h>\n#include "{HEADER}"\n'
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "n.c").write_text(f"{source}int main(void) {{{prints}}}")
        tools.run_command(["clang-22", f"{folder}/n.c", "-o", f"{folder}/n"])
        return tools.run_command([f"{folder}/n"]).split()


def c_lines():
    dump = ["clang-22", "-xc", "-fsyntax-only", "-Xclang", "-ast-dump=json", HEADER]
    unit = json.loads(tools.run_command(dump))
    library = tools.build_folder() / "lib" / "libplait.so"
    exported = tools.run_command(["nm", "-D", "--defined-only", "-j", library]).split()
    for node in filter(is_ours, children(unit, "FunctionDecl")):
        if node["name"] in exported:
            yield f"function {node['name']}: {node['type']['qualType']}"
    for node in filter(is_ours, children(unit, "TypedefDecl")):
        yield f"type {node['name']}: {node['type']['qualType']}"

    numbered = {}
    for node in children(unit, "EnumDecl"):
        for constant in filter(is_ours, children(node, "EnumConstantDecl")):
            numbered[constant["name"]] = f"constant {constant['name']} ="
    for node in filter(is_ours, children(unit, "RecordDecl")):
        for field in children(node, "FieldDecl"):
            line = f"field {node['name']}.{field['name']}: {field['type']['qualType']} at"
            numbered[f"offsetof({node['name']}, {field['name']})"] = line
        # Only a struct that starts with its size may grow.
        names = [field["name"] for field in children(node, "FieldDecl")]
        if names and names[0] != "struct_size":
            numbered[f"sizeof({node['name']})"] = f"size of {node['name']} ="
    for line, number in zip(numbered.values(), numbers_of(numbered), strict=True):
        yield f"{line} {number}"


def flag_lines():
    project = tomllib.loads((tools.ROOT / "pyproject.toml").read_text())["project"]
    for tool in project["scripts"]:
        usage = tools.run_command([tools.tool_path(tool), "--help"])
        for flag in re.findall(r"^ +(?:-\w,? ?)?(--[\w-]+)", usage, re.MULTILINE):
            yield f"flag {tool} {flag.replace('_', '-')}"


def parameter_lines(path, function):
    """The ways to pass each argument. The name of one that has only a position may change."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # The extension's functions do not tell.
        return
    for position, it in enumerate(it for it in parameters if it.name != "self"):
        ways = {
            it.POSITIONAL_ONLY: [f"argument {position}"],
            it.POSITIONAL_OR_KEYWORD: [
                f"argument {position}",
                f"{it.name}=",
                f"{it.name} at {position}",
            ],
            it.KEYWORD_ONLY: [f"{it.name}="],
            it.VAR_POSITIONAL: ["*"],
            it.VAR_KEYWORD: ["**"],
        }[it.kind]
        yield from (f"python {path} takes {way}" for way in ways)
        if it.default is not it.empty:
            yield f"python {path} does without {ways[0]}"


def class_lines(path, cls):
    if issubclass(cls, enum.Enum):
        yield from (f"python {path}.{member.name} = {member.value}" for member in cls)
        return
    for base in cls.__mro__[1:-1]:
        if base.__module__ in {"builtins", "plait"}:
            yield f"python {path} is a {base.__name__}"
    if path in CONSTRUCTED_BY_USERS:
        yield from parameter_lines(path, cls.__init__)
    for owner in (it for it in cls.__mro__ if it.__module__.partition(".")[0] == "plait"):
        for name in {*vars(owner), *inspect.get_annotations(owner)}:
            if not name.startswith("_") or name == "__call__":
                yield from python_lines_of(f"{path}.{name}", getattr(cls, name, None))
            elif name.strip("_") in PROTOCOLS and name.endswith("__"):
                yield f"python {path}.{name}"


def python_lines_of(path, value):
    yield f"python {path}"
    if inspect.isclass(value):
        yield from class_lines(path, value)
    elif inspect.isfunction(value) or inspect.ismethod(value):
        yield from parameter_lines(path, value)


def python_lines():
    sys.path.insert(0, str(tools.build_folder() / "python"))
    import plait.backend
    import plait.program

    yield "python plait.__version__"
    for module in (plait, plait.backend, plait.program):
        for name in module.__all__:
            yield from python_lines_of(f"{module.__name__}.{name}", getattr(module, name))
    yield from class_lines("plait.program.at(x)", type(plait.program.at(0)))
    yield from (f"python plait.program traces np.{name}" for name in plait.program.supported())


PARTS = {"c": c_lines, "flags": flag_lines, "python": python_lines}
