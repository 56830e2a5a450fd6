"""The code of docs/compiling.md. Needs --host."""

import os
import runpy
import sys
from pathlib import Path

import torch

from support.manual import blocks_of, run_script, write_blocks

PAGE = blocks_of("compiling.md")


def test_the_page(host_program, tmp_path, monkeypatch, capsys):
    write_blocks("compiling.md", tmp_path)
    folders = [Path(host_program).resolve().parent, Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    runpy.run_path("train.py")
    assert capsys.readouterr().out == PAGE["train.out"]

    model = runpy.run_path("deploy.py")["Gnn"]()
    settings = dict(PATH=os.pathsep.join(map(str, folders)), LIBTORCH=Path(torch.__file__).parent)
    assert run_script(tmp_path, "run.sh", **settings) == PAGE["run.out"].strip()
    inputs = torch.load("inputs.pt")
    torch.testing.assert_close(torch.load("output.pt"), [model(*inputs)])
    torch.testing.assert_close(torch.export.load("program.pt2").module()(*inputs), model(*inputs))
