"""Calls as old upstream releases wrote them into model files, and what each must give."""

import zipfile

import torch

from opwheel import ops
from support import torchscript
from support.growing_inputs import image, rois, rows


def _clouds(n):
    return rows(2 * n), torch.tensor([0, n, 2 * n])


def _batch(ptr):
    return ops.ptr2ind(ptr, int(ptr[-1]))


# For each name: the call on a, b, ..., those tensors for a size, and the same by our functions.
OLD_CALLS = {
    "torchvision::roi_align.v0_5": (
        "roi_align(a, b, 0.5, 2, 3, 2)",
        lambda n: (image(n), rois(n)),
        lambda a, b: ops.roi_align(a, b, (2, 3), 0.5, 2, aligned=False),
    ),
    "torchvision::deform_conv2d.v0_8": (
        "deform_conv2d(a, b, c, d, 1, 1, 1, 2, 1, 2, 2, 1)",
        lambda n: (image(n), torch.randn(4, 4, 3, 3), image(n, 18), torch.randn(4)),
        lambda a, b, c, d: ops.deform_conv2d(a, c, b, d, padding=(1, 2), dilation=(1, 2)),
    ),
    "torchvision::_new_empty_tensor_op": (
        "_new_empty_tensor_op(a, [0, 5, torch.size(a, 1)])",
        lambda n: (torch.empty(0, n, dtype=torch.float64),),
        lambda a: a.new_empty(0, 5, a.size(1)),
    ),
    "torch_cluster::knn.v1_5_4": (
        "knn(a, a, b, b, 2, False)",
        _clouds,
        lambda a, b: ops.knn(a, a, 2, _batch(b), _batch(b)),
    ),
    "torch_cluster::radius.v1_5_4": (
        "radius(a, a, b, b, 1.5, 3)",
        _clouds,
        lambda a, b: ops.radius(a, a, 1.5, _batch(b), _batch(b), 3),
    ),
    "torch_cluster::fps.v1_5_8": (
        "fps(a, b, 0.5, False)",
        _clouds,
        lambda a, b: ops.fps(a, _batch(b), 0.5, False),
    ),
}


class Placeholder(torch.nn.Module):
    def forward(self):
        return 0


def save_with_call(path, call, count):
    """A TorchScript file whose forward pass makes the call on `count` tensors."""
    torchscript.save(torchscript.script(Placeholder()), str(path))
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    parameters = "".join(f", {name}: Tensor" for name in "abcd"[:count])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            if name.endswith(".py"):
                start = content.decode().partition(") -> int:")[0]
                content = f"{start}{parameters}) -> Tensor:\n    _0 = {call}\n    return _0\n"
            if not name.endswith(".debug_pkl"):
                archive.writestr(name, content)
    return path


def save_old_call(name, path):
    call, inputs, _ = OLD_CALLS[name]
    return save_with_call(path, f"ops.{name.partition('::')[0]}.{call}", len(inputs(4)))
