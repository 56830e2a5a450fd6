"""The code of a page of the docs: its fenced blocks that have a title."""

import re
from pathlib import Path

import torch

from support import torchscript
from support.processes import output_of, run

ROOT = Path(__file__).resolve().parents[2]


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


class Gnn(torch.nn.Module):
    """The `gnn.pt` of the docs: a GraphSAGE layer on a CSR graph."""

    def __init__(self):
        super().__init__()
        self.own, self.others = torch.nn.Linear(2, 4), torch.nn.Linear(2, 4)

    def forward(self, x, rowptr, col):
        row = torch.ops.torch_sparse.ptr2ind(rowptr, col.numel())
        largest = torch.ops.torch_scatter.scatter_max(x[col], row, 0, None, x.size(0))[0]
        mean = torch.ops.torch_sparse.spmm_mean(None, rowptr, col, None, None, None, None, x)
        return self.own(x) + self.others(largest + mean)


GRAPH = torch.arange(1.0, 7.0).view(3, 2), torch.tensor([0, 2, 3, 4]), torch.tensor([1, 2, 0, 0])


def save_gnn(folder):
    """Gives what Python makes of the docs' graph."""
    model = Gnn()
    torchscript.save(torchscript.script(model), str(folder / "gnn.pt"))
    return model(*GRAPH).detach()
