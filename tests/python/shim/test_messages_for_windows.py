"""What a user of Windows is told. These run on every system."""

import sys
from types import SimpleNamespace

import pytest

import opwheel
from opwheel._base import shell as _shell
from opwheel._base.libtorch import TorchBuild
from opwheel._library import choice as _choice
from opwheel._library import windows_errors as _windows_errors
from opwheel._torch import loader as _loader

PYTHON = r"C:\Program Files\Python311\python.exe"
SHELLS = {"sh": "MSYSTEM", "cmd": "PROMPT", "powershell": "PSMODULEPATH"}
UPDATE_RUNTIME = "winget install Microsoft.VCRedist.2015+.x64"


@pytest.fixture
def use_shell(monkeypatch):
    def use(shell, python=PYTHON):
        monkeypatch.setattr(_shell, "sys", SimpleNamespace(platform="win32", executable=python))
        monkeypatch.setattr(_shell, "os", SimpleNamespace(environ={SHELLS[shell]: "set"}))

    return use


@pytest.mark.parametrize(
    "shell, command, unset",
    [
        ("sh", f"A='x y' '{PYTHON}' -m pip 'it'\"'\"'s & so'", "unset A"),
        ("cmd", f'set "A=x y" && "{PYTHON}" -m pip "it\'s & so"', "set A="),
        ("powershell", f"$env:A = 'x y'; & '{PYTHON}' -m pip 'it''s & so'", "$env:A = $null"),
    ],
)
def test_commands_for_each_shell(use_shell, shell, command, unset):
    use_shell(shell)
    assert _shell.with_variable("A", "x y", _shell.python_command("pip", "it's & so")) == command
    assert _shell.unset_command("A") == unset


@pytest.mark.parametrize("shell", ["cmd", "powershell"])
def test_a_plain_path_is_not_quoted(use_shell, shell):
    use_shell(shell, r"C:\env\python.exe")
    assert _shell.python_command("pip", "a==1") == r"C:\env\python.exe -m pip a==1"


def test_no_just_in_time_build_is_advised(use_shell, monkeypatch):
    use_shell("cmd")
    monkeypatch.setattr(_choice, "BUILDS_JUST_IN_TIME", False)
    monkeypatch.setattr(_choice, "_choose_cpu", lambda *_: None)
    monkeypatch.delenv("OPWHEEL_NO_BUILD", raising=False)
    with pytest.raises(
        opwheel.OpwheelError, match=r'run: set "OPWHEEL_LIBTORCH=<.* -m pip install'
    ):
        _choice.choose_for_host(TorchBuild("2.5.1", None))
    with pytest.raises(opwheel.OpwheelError, match=r'run: "C:.* -m pip install --force-reinstall'):
        _choice.choose_for_python(flavor="cpu")


OLD_RUNTIME = r"C:\jdk\bin\MSVCP140.dll"


@pytest.mark.parametrize(
    "refusal, arguments, cause, remedy",
    [
        ("missing_dll", ["VCRUNTIME140_1.dll"], "126: it needs VCRUNTIME140_1", UPDATE_RUNTIME),
        ("missing_dll", ["c10.dll"], "126: it needs c10.dll", "--force-reinstall torch"),
        ("missing_dll", [None], "126: it needs a DLL", None),
        ("missing_function", ["f", OLD_RUNTIME], f"f, which {OLD_RUNTIME} lacks", UPDATE_RUNTIME),
        ("missing_function", ["f", r"C:\lib\torch_cpu.dll"], "built for another torch", None),
        ("missing_function", [None, None], "127: it needs a function", None),
        ("not_a_dll", [], "193: it, or a DLL that it needs, is damaged", None),
        ("failed_start", [OLD_RUNTIME], f"The one in use is {OLD_RUNTIME}", UPDATE_RUNTIME),
    ],
)
def test_a_refusal_has_a_cause_and_a_remedy(monkeypatch, refusal, arguments, cause, remedy):
    def refuse(*_):
        raise getattr(_windows_errors, refusal)(*arguments)

    monkeypatch.setattr(_loader, "NativeLibrary", refuse)
    with pytest.raises(opwheel.OpwheelError) as caught:
        _loader._open(_choice.choose_for_python())
    explanation, _, command = str(caught.value).partition("\nTo mend this, run: ")
    assert cause in explanation
    assert command.endswith(remedy) if remedy else sys.executable in command
