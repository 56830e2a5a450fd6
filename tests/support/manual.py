"""The code of a page of the docs: its fenced blocks that have a title."""

import functools
import re
import sys
import tempfile
from pathlib import Path

import torch

from support import torchscript
from support.paths import ROOT
from support.processes import output_of, run


def blocks_of(page):
    text = (ROOT / "docs" / page).read_text()
    return dict(re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', text, re.MULTILINE | re.DOTALL))


def write_blocks(page, folder):
    for name, code in blocks_of(page).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("a") as file:
            file.write(code)


def run_script(folder, name, **variables):
    """What it prints, less the colour codes that Maven always adds."""
    printed = output_of(run("sh", "-e", name, cwd=folder, OPWHEEL=ROOT, **variables))
    return re.sub(r"\x1b\[\d*m", "", printed)


GRAPH = torch.arange(1.0, 7.0).view(3, 2), torch.tensor([0, 2, 3, 4]), torch.tensor([1, 2, 0, 0])


@functools.cache
def _gnn_file():
    with tempfile.TemporaryDirectory() as folder:
        write_blocks("hosts.md", Path(folder))
        output_of(run(sys.executable, "make_gnn.py", cwd=folder))
        return Path(folder, "gnn.pt").read_bytes()


def save_gnn(folder):
    """Writes the docs' model, and gives what Python makes of their graph."""
    (folder / "gnn.pt").write_bytes(_gnn_file())
    return torchscript.load(str(folder / "gnn.pt"))(*GRAPH).detach()
