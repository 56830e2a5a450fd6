"""A few members that accumulate into a large `out` touch only their own part of it."""

import pytest
import torch
from torch import tensor

from opwheel import ops
from support.processes import output_of, run_python

INDEX = tensor([3, 3, 70, 4999])
SCATTERS = ["scatter_sum", "scatter_mean", "scatter_mul"]
SEGMENTS = ["segment_sum_coo", "segment_mean_coo"]
CALLS = [(module, name) for module in ("ops", "alias") for name in SCATTERS + SEGMENTS]
CALLS += [("pyg", "_segment_mean_coo")]
CALLS += [
    ("ops", name) for name in ("scatter_min", "scatter_max", "segment_min_coo", "segment_max_coo")
]
each_call = pytest.mark.parametrize("module, name", CALLS)


def arguments_of(name, src, index, out):
    """They work along dimension 1."""
    return (
        (src, index, 1, out, None) if name.startswith("scatter") else (src, index[None], out, None)
    )


def call(module, name, src, index, out):
    arguments = arguments_of(name, src, index, out)
    if module == "pyg":
        return torch.ops.pyg.segment_mean_coo(*arguments)
    family, reduce, *layout = name.split("_")
    if reduce in ("min", "max"):
        return getattr(ops, "_".join([family, *layout]))(*arguments, reduce)
    return getattr(ops if module == "ops" else torch.ops.torch_scatter, name)(*arguments)


@each_call
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
def test_values_are_those_of_the_whole_op(module, name, dtype):
    src = torch.randint(-9, 9, (2, 4, 3)).to(dtype)
    wide = torch.randint(-9, 9, (5000, 6, 2)).to(dtype).permute(2, 0, 1)
    for out in wide[..., ::2], wide[..., :3].contiguous():
        expected = getattr(torch.ops.opwheel, name)(*arguments_of(name, src, INDEX, out))
        version = out._version
        assert call(module, name, src, INDEX.int(), out) is out
        assert torch.equal(out, expected[0] if isinstance(expected, tuple) else expected)
        assert out._version > version


@each_call
def test_bad_arguments_leave_out_untouched(module, name):
    src, out = torch.ones(1, 4, 3), torch.zeros(1, 5000, 3)
    for arguments, pattern in [
        ((src, INDEX + 1, out), "index holds 5000"),
        ((src.double(), INDEX, out), "out .* must be float64"),
        ((src, INDEX, out.as_strided(out.shape, (1, 2, 1))), "out .* may overlap"),
        *[((src, INDEX.flip(0), out), "index must be sorted")] * name.endswith("coo"),
    ]:
        with pytest.raises(RuntimeError, match=f"opwheel::{name}: {pattern}"):
            call(module, name, *arguments)
    assert not out.any()


@each_call
def test_gradients_still_pass(module, name):
    src = torch.full((1, 4, 1), -1.0 if "min" in name else 1.0, requires_grad=True)
    out = call(module, name, src, INDEX, torch.full((1, 5000, 1), 0.5))
    assert torch.autograd.grad(out[0, 70, 0], src)[0].flatten().nonzero().tolist() == [[2]]


@pytest.mark.only_on("linux")
@pytest.mark.beyond_emulation
def test_the_rest_of_out_is_neither_read_nor_written():
    """A touch of it would end the process."""
    code = """
        import ctypes, mmap, opwheel, torch
        from opwheel import ops

        opwheel.load()
        memory = mmap.mmap(-1, 64 * mmap.PAGESIZE)
        whole = torch.frombuffer(memory, dtype=torch.float32).view(-1, 16)
        rest = ctypes.c_void_p(whole.data_ptr() + mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(rest, ctypes.c_size_t(63 * mmap.PAGESIZE), 0) == 0

        src, index = torch.ones(3, 8), torch.tensor([1, 1, 5])
        for out in whole.view(-1, 8), whole[:, :8]:
            for module in ops, torch.ops.torch_scatter, torch.ops.pyg:
                for reduce in "sum", "mean", "mul":
                    getattr(module, f"scatter_{reduce}")(src, index, 0, out, None)
                for reduce in "sum", "mean":
                    getattr(module, f"segment_{reduce}_coo")(src, index, out, None)
            for reduce in "min", "max":
                ops.scatter(src, index, 0, out, reduce=reduce)
                ops.segment_coo(src, index, out, reduce=reduce)
            ops.scatter_logsumexp(src, index, 0, out)
            assert out[5, 0] > 1
    """
    output_of(run_python(code))
