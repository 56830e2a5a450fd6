"""Programs are written against released.txt and signatures.json, so none may go or change."""

import argparse
import importlib
import inspect
import re
from pathlib import Path

import pytest

import opwheel
from opwheel._base.op_table import recorded_signatures
from opwheel._cli.main import _parser
from opwheel._torch.loader import load_ops
from support.c_api import C
from support.paths import ROOT
from tools.write_signatures import broken, signatures_in

RELEASED = Path(__file__).with_name("released.txt")
HEADER = Path(opwheel.__file__).parent / "include/opwheel.h"


def signature_of(function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return signature.replace(parameters=bare, return_annotation=signature.empty)


def python():
    for module in "", ".compat", ".nested", ".onnx", ".ops":
        module = importlib.import_module(f"opwheel{module}")
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield f"{path}{signature_of(value)}" if inspect.isfunction(value) else path
            for attribute, method in inspect.getmembers(value, inspect.isfunction):
                is_public = attribute == "__init__" or not attribute.startswith("_")
                if inspect.isclass(value) and is_public and method.__module__.startswith("opwheel"):
                    yield f"{path}.{attribute}{signature_of(method)}"


def c():
    code = re.sub(r"/\*.*?\*/|^#.*?$", "", HEADER.read_text(), flags=re.S | re.M)
    code = " ".join(code.split())
    for declaration, name in re.findall(r"OPWHEEL_API ([^;]*?(\w+)\(.*?\));", code):
        assert getattr(C, name)
        if "_internal_" not in name:
            yield declaration
    yield from re.findall(r"OPWHEEL_\w+ = \d+", code)
    yield from re.findall(r"typedef struct (?:\w+ \w+|\w+ \{.*?\} opwheel_\w+)", code)


def command(parser=None):
    parser = parser or _parser()
    yield parser.prog
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for each in action.choices.values():
                yield from command(each)
            continue
        values = "|".join(action.choices or ["VALUE"]) * (action.nargs != 0)
        repeats = action.nargs == "*" or isinstance(action, argparse._AppendAction)
        for flag in action.option_strings or [""]:
            yield " ".join(filter(None, [parser.prog, flag, values + "..." * repeats]))


def variable():
    sources = ["python/**/*.py", "csrc/**/*.cpp", "cmake/*", "CMakeLists.txt", "tools/libtorch.py"]
    for file in [file for pattern in sources for file in ROOT.glob(pattern)]:
        reads = r'(?:environ\.get\("|environment_variable\("|\$ENV\{)(OPWHEEL_\w+)'
        yield from re.findall(reads, file.read_text())


@pytest.mark.completeness
@pytest.mark.parametrize("kind", [python, c, command, variable])
def test_the_surface_is_as_released(kind):
    start = f"{kind.__name__}: "
    released = {line for line in RELEASED.read_text().splitlines() if line.startswith(start)}
    present = {start + each for each in kind()}
    assert released
    lost, new = "\n".join(sorted(released - present)), "\n".join(sorted(present - released))
    assert not lost, f"These are gone or changed, which breaks programs:\n{lost}\nNew:\n{new}"
    assert not new, f"Add these to {RELEASED.name}, if they are to be kept for ever:\n{new}"


def test_the_schemas_are_as_recorded():
    present = signatures_in(load_ops().table)
    assert not list(broken(recorded_signatures(), present)), "These break programs and models"
    assert present == recorded_signatures(), "Run `make schemas`, if they are to be kept for ever"


def test_a_schema_may_only_gain_arguments_with_defaults():
    (nms,) = (each for each in recorded_signatures() if each["name"] == "opwheel::nms")
    more = dict(name="top", type="int", optional=False)

    def is_broken(**changes):
        return list(broken([nms], [{**nms, **changes}])) == [nms["schema"]]

    assert not is_broken(arguments=[*nms["arguments"], dict(more, default=3)])
    assert is_broken(arguments=[*nms["arguments"], more])
    assert is_broken(arguments=nms["arguments"][::-1])
    assert is_broken(results=nms["results"] * 2)
    assert is_broken(name="opwheel::other")
