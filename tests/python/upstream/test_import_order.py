"""Every order of importing opwheel and the real upstream packages.

--upstream-packages names them. `torch_scatter+opwheel` there stands for that drop-in.
"""

import json
import os
import re

import pytest

from support.drop_ins import unpacked
from support.processes import ALL_UPSTREAM, output_of, run_python

# Each order runs in a fork of a process that has imported torch alone, which saves minutes.
DRIVER = """
import importlib, itertools, json, os, traceback
import torch
for slow_to_import in "torch._dynamo", "scipy.sparse":
    if importlib.util.find_spec(slow_to_import.split(".")[0]):
        importlib.import_module(slow_to_import)

ONE_OP_OF = {
    "pyg_lib": "pyg::softmax_csr",
    "torch_cluster": "torch_cluster::grid",
    "torch_scatter": "torch_scatter::scatter_max",
    "torch_sparse": "torch_sparse::ind2ptr",
    "torch_spline_conv": "torch_spline_conv::spline_basis",
    "torchaudio": "torchaudio::forced_align",
    "torchvision": "torchvision::nms",
}

def check(order):
    for step in order:
        if step == "load":
            importlib.import_module("opwheel").load()
        else:
            importlib.import_module(step)
    index, boxes = torch.tensor([0, 0, 1]), torch.tensor([[0.0, 0, 2, 2]] * 3)
    scores = torch.tensor([1.0, 5, 2], requires_grad=True)
    for module in torch.ops.torch_scatter, sys.modules["opwheel.ops"]:
        largest = module.scatter_max(scores, index, 0, None, None)[0]
        assert torch.autograd.grad(largest.sum(), scores)[0].tolist() == [0, 1, 1]
    assert torch.ops.torch_sparse.ind2ptr(index, 2).tolist() == [0, 2, 3]
    assert torch.ops.torchvision.nms(boxes, scores.detach(), 0.5).tolist() == [1]
    assert torch.ops.torch_cluster.grid(boxes, boxes[0] + 1, None, None).tolist() == [0, 0, 0]
    assert torch.ops.pyg.softmax_csr(scores * 0, torch.tensor([0, 2, 3])).tolist() == [0.5, 0.5, 1]
    assert torch.ops.pyg.scatter_sum(scores, index).tolist() == [6, 2]
    one = index[2:]
    aligned = torch.ops.torchaudio.forced_align(boxes[None], one[None], one * 3, one, 0)
    assert aligned[0].tolist() == [[1, 1, 1]]
    if "torchtext" in order:
        assert torch.classes.torchtext.Vocab(["a", "b"], None)["b"] == 1
        # Ours lacks this one.
        assert "add_special_tokens" in [x.name for x in torch._C._jit_get_custom_class_schemas()]
    for package, name in ONE_OP_OF.items():
        is_ours = "opwheel" in torch._C._dispatch_dump(name).split("debug:")[1].splitlines()[0]
        is_real = package in order and package not in os.environ["DROP_INS"].split(",")
        assert not (is_ours and is_real), name

outcomes, running = {}, {}
def collect():
    pid, status = os.wait()
    outcomes[running.pop(pid)] = status

for order in itertools.permutations([*os.environ["PACKAGES"].split(","), "opwheel.ops", "load"]):
    if len(running) >= min(os.cpu_count(), 4):
        collect()
    pid = os.fork()
    if pid == 0:
        try:
            check(order)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    running[pid] = " ".join(order)
while running:
    collect()
print(json.dumps(outcomes))
"""


def test_every_order_survives(request, tmp_path_factory):
    for given in request.config.getoption("--upstream-packages") or pytest.fail("name packages"):
        packages, drop_ins = given.replace("+opwheel", ""), re.findall(r"(\w+)\+opwheel", given)
        folder = unpacked(tmp_path_factory.mktemp("drop_ins"), drop_ins)
        path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        hidden = [name for name in ALL_UPSTREAM if name not in packages.split(",")]
        result = run_python(
            DRIVER, hidden, PACKAGES=packages, DROP_INS=",".join(drop_ins), PYTHONPATH=path
        )
        outcomes = json.loads(output_of(result))
        assert len(outcomes) >= 6
        assert [order for order, status in outcomes.items() if status != 0] == [], result.stderr
