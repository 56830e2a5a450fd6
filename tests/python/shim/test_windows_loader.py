"""Windows' loader, with real DLLs."""

import os
import re
import shutil
from pathlib import Path

import pytest
import torch

import opwheel
from opwheel._base import shell as _shell
from opwheel._library.choice import choose_for_python
from opwheel._library.dlopen import open_library
from opwheel._torch import loader as _loader
from support.processes import failure_of, output_of, run, run_opwheel, run_python
from support.small_dll import small_dll

pytestmark = pytest.mark.only_on("win32")

TORCH_LIB = Path(torch.__file__).with_name("lib")
UPDATE_RUNTIME = "run: winget install"
ARM = 0x1C4
# Windows refuses a DLL that imports what is not there. Wine starts it, and it raises this.
NO_ENTRY_POINT = 0xC0000139


def lacking(*dlls):
    return dict(imports={dll: ["f"] for dll in dlls}, raises=NO_ENTRY_POINT)


@pytest.mark.parametrize(
    "fault, expected",
    [
        (dict(imports={"absent.dll": ["f"]}), "error 126: it needs absent.dll, which cannot be"),
        (dict(imports={"msvcp140_9.dll": ["f"]}), f"error 126: .*not installed.*{UPDATE_RUNTIME}"),
        (lacking("c10.dll"), r"error 127: it needs f, .*\\c10.dll .*another torch"),
        (lacking("msvcp140.dll"), f"error 127: .*too old.*{UPDATE_RUNTIME}"),
        (dict(starts=False), rf"error 1114: .*in use is .*\\msvcp140.dll.*{UPDATE_RUNTIME}"),
        (dict(machine=ARM), "error 193: .*another processor"),
    ],
    ids=["dll", "runtime", "torch_function", "runtime_function", "start", "processor"],
)
def test_a_refusal_is_explained(tmp_path, monkeypatch, fault, expected):
    (info,) = re.findall(rb"opwheel-build-info:.*?\0", opwheel.library_path().read_bytes())
    library = tmp_path / "library.dll"
    library.write_bytes(small_dll(**fault, text=info))
    monkeypatch.setenv("OPWHEEL_LIBRARY", str(library))
    with pytest.raises(opwheel.OpwheelError) as caught:
        _loader._open(choose_for_python())
    report = str(caught.value)
    assert "library.dll does not work with this build of torch or this system" in report
    assert re.search(expected, report, re.DOTALL | re.IGNORECASE), report


def test_where_dlls_are_looked_for(tmp_path, monkeypatch):
    for folder in "own", "given", "current":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"in_{folder}.dll").write_bytes(small_dll())
    (tmp_path / "own/a.dll").write_bytes(small_dll(**lacking("in_own.dll", "in_given.dll")))
    (tmp_path / "own/b.dll").write_bytes(small_dll(**lacking("in_current.dll")))
    monkeypatch.chdir(tmp_path / "current")
    with pytest.raises(OSError, match=r"126: it needs in_current\.dll"):
        open_library(tmp_path / "own/b.dll", [])
    # They export nothing, so 127 shows that both were found.
    with pytest.raises(OSError, match=r"127: it needs f, which .*in_own\.dll lacks"):
        open_library(tmp_path / "own/a.dll", [tmp_path / "absent", tmp_path / "given"])


def test_library_in_a_folder_of_any_name(tmp_path):
    folder = tmp_path / "a b é 図"
    folder.mkdir()
    library = shutil.copy(opwheel.library_path(), folder)
    code = "import opwheel, torch; print(opwheel.ops.ind2ptr(torch.tensor([1]), 2).tolist())"
    assert output_of(run_python(code, OPWHEEL_LIBRARY=library)) == "[0, 0, 1]"


def test_library_reads_the_process_environment_and_stays_loaded():
    code = """
        import _ctypes, ctypes, torch, opwheel
        # As .NET does, this leaves the C runtime's copy as it was.
        ctypes.windll.kernel32.SetEnvironmentVariableW("OPWHEEL_ALIASES", "torch_sparse")
        _ctypes.FreeLibrary(ctypes.CDLL(str(opwheel.library_path()))._handle)
        print(torch.ops.torch_sparse.ind2ptr(torch.tensor([1]), 2).tolist())
        """
    assert output_of(run_python(code, OPWHEEL_ALIASES=None)) == "[0, 0, 1]"


def test_path_for_a_libtorch_without_headers(tmp_path):
    """As in DJL's and TorchSharp's folders; but here all except the core is found on PATH."""
    shutil.copy(TORCH_LIB / "torch_cpu.dll", tmp_path)
    path = os.pathsep.join([str(TORCH_LIB), os.environ["PATH"]])
    found = run_opwheel("path", "--libtorch", tmp_path, PATH=path)
    assert output_of(found) == output_of(run_opwheel("path", "--torch", torch.__version__))
    assert "Windows error 126: it needs " in failure_of(run_opwheel("path", "--libtorch", tmp_path))


def test_cmd_takes_our_commands(tmp_path, monkeypatch):
    monkeypatch.setattr(_shell, "current_shell", lambda: "cmd")
    (tmp_path / "show.py").write_text("import os, sys; print(os.getenv('NAMED'), sys.argv[1:])")
    show = _shell.python_command("show", "c & d")
    lines = [_shell.with_variable("NAMED", "a b", show), _shell.unset_command("NAMED"), show]
    (tmp_path / "pasted.bat").write_text("\n".join(["@echo off", *lines, ""]))
    printed = output_of(run("cmd", "/c", tmp_path / "pasted.bat", PYTHONPATH=tmp_path))
    assert printed.splitlines() == ["a b ['c & d']", "None ['c & d']"]
