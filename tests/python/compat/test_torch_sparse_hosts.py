"""SparseTensor in TorchScript, torch.compile, pickles and other processes."""

import copy
import io
import pickle
from typing import List, Tuple

import pytest
import torch
import torch_sparse
from torch import Tensor
from torch_sparse import SparseTensor
from torch_sparse.matmul import spmm_max

from support import torchscript
from support.processes import output_of, run_python

from .matrices import check, dense, draw, entries


def everything(a: SparseTensor, x: Tensor) -> Tuple[List[SparseTensor], List[Tensor]]:
    picks, column = torch.tensor([3, 0, 0, -1], device=x.device), x[:, :1]
    index = torch.stack([a.storage.col(), a.storage.row()])
    value = torch.arange(a.nnz(), dtype=x.dtype, device=x.device)
    matrices = [
        SparseTensor(row=index[0], col=index[1], value=value).coalesce("max"),
        a.from_dense(x).clone().float().cpu().detach(),
        a.eye(3, 4, device=x.device, fill_cache=True).sparse_reshape(2, 6).sparse_resize((3, 6)),
        a.to_symmetric(),
        torch_sparse.t(a),
        torch_sparse.narrow(torch_sparse.select(a, 0, 1), 1, 1, 3),
        torch_sparse.permute(a, picks),
        torch_sparse.index_select_nnz(a, picks, "csc"),
        torch_sparse.masked_select(a, 1, x[:, 0] > 0),
        torch_sparse.masked_select_nnz(a, value > 3, layout="coo"),
        torch_sparse.fill_diag(torch_sparse.remove_diag(a, 1), 2.0),
        torch_sparse.set_diag(a),
        torch_sparse.add(torch_sparse.add(a, column), a),
        torch_sparse.mul(torch_sparse.mul(a, column.t()), a),
        torch_sparse.add_(torch_sparse.mul_(a.clone(), column), column),
        torch_sparse.add_nnz(torch_sparse.mul_nnz(a, value, "csc"), value, "coo"),
        torch_sparse.add_nnz_(torch_sparse.mul_nnz_(a.clone(), value, "csc"), value, "coo"),
        torch_sparse.matmul(a, a),
        torch_sparse.cat([a, a], 1),
        torch_sparse.cat([a, a], [0, 1]),
        torch_sparse.__narrow_diag__(torch_sparse.cat([a, a], (0, 1)), (6, 6), (6, 6)),
        torch_sparse.saint_subgraph(a, picks[:2])[0],
        torch_sparse.sample_adj(a, picks[:2], -1)[0],
    ]
    tensors = [
        torch_sparse.matmul(a, x),
        torch_sparse.matmul(a, x, reduce="min"),
        spmm_max(a, x)[1],
        torch_sparse.sum(a, dim=1) + torch_sparse.mean(a, 0) + torch_sparse.max(a),
        torch_sparse.min(a, 1),
        torch_sparse.get_diag(a),
        a.to_dense(),
        a.to_torch_sparse_coo_tensor().to_dense(),
        torch_sparse.spmm(index, value, 6, 6, x),
        torch_sparse.coalesce(index, value, 6, 6)[0],
        torch_sparse.transpose(index, value, 6, 6)[0],
        torch_sparse.spspmm(index, value, index, value, 6, 6, 6)[0],
        torch_sparse.spadd(index, value, index, value, 6, 6)[0],
        torch_sparse.sample(a, 3),
        torch_sparse.random_walk(a, picks[:3], 4),
        torch.tensor([a.is_symmetric(), a == a.copy(), a.is_coalesced(), a.bandwidth() > 2]),
    ]
    return matrices, tensors


def test_scripted_and_saved_functions_give_the_same():
    file = io.BytesIO()
    torchscript.save(torchscript.script(everything), file)
    scripted = torchscript.load(io.BytesIO(file.getvalue()))
    for kind in ("repeats", "numbers"), ("pointers", "pattern"):
        a, x, results = draw(kind, 6, 6), torch.randn(6, 2).double(), []
        for function in everything, scripted:
            torch.manual_seed(1)
            with torch.jit.optimized_execution(False):  # which takes seconds for so long a graph
                results.append(function(a.clone(), x))
        assert list(map(entries, results[0][0])) == list(map(entries, results[1][0]))
        torch.testing.assert_close(results[1][1], results[0][1], rtol=0, atol=0)


@pytest.mark.transforms
def test_results_are_on_the_device_of_the_matrix():
    for kind in ("repeats", "numbers"), ("pointers", "pattern"):
        a, x = draw(kind, 6, 6), torch.randn(6, 2).double()
        # A tensor that is made without a device then lies elsewhere, as it would beside CUDA.
        with torch.device("meta"):
            matrices, tensors = everything(a, x)
            matrices += [a[::2, [1, 0]], a[[True, False] * 3]]
        parts = [part for each in matrices for part in each.coo() if part is not None]
        assert {each.device.type for each in parts + tensors[:-1]} == {"cpu"}


def from_edges(index, value, x):
    a = SparseTensor.from_edge_index(index, value)
    b = SparseTensor.from_edge_index(index, value, (x.size(0), x.size(0))).coalesce().set_diag()
    picked = b[index[0] - 1][:, x[:, 0] > 0]
    joined = torch_sparse.cat([b, b.narrow(0, 1, 2)], (0, 1))
    return a.sum(1), b.t() @ x, picked.to_dense(), (b @ b).to_dense(), joined.to_dense()


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_trace_of_sorted_edges_takes_others():
    example = torch.tensor([[1, 2, 3], [0, 1, 2]]), torch.ones(3), torch.ones(4, 2)
    traced = torchscript.trace(from_edges, example, check_trace=False)
    other = torch.randint(0, 7, (2, 30)), torch.randn(30), torch.randn(9, 2)
    torch.testing.assert_close(traced(*other), from_edges(*other))


def transposed(a: SparseTensor) -> SparseTensor:
    return torch_sparse.t(a)


def test_import_is_quiet_and_a_loaded_model_can_return_a_matrix(tmp_path):
    torchscript.save(torchscript.script(transposed), str(tmp_path / "model.pt"))
    code = f"""
        import warnings, torch, opwheel
        opwheel.compat.install()
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            import torch_sparse
        print(torch_sparse.__version__, "scipy" in sys.modules)
        model = opwheel.load_model({str(tmp_path / "model.pt")!r})
        print(model(torch_sparse.SparseTensor.eye(2, 3)).sizes())
        """
    assert output_of(run_python(code)).splitlines() == ["0.6.18 False", "[3, 2]"]


def convolve(a, x):
    a = a.fill_value(0.5).mul(x[:, :1])
    return a.t().matmul(a.matmul(x)) + a.sum(1)[:, None]


def without_loops(a, x):
    return a.remove_diag() @ x


@pytest.mark.compilers
@pytest.mark.parametrize(("function", "whole"), [(convolve, True), (without_loops, False)])
def test_compile(function, whole):
    a, x = draw(("plain", "numbers"), 6, 6), torch.randn(6, 2, requires_grad=True)
    ours = torch.compile(function, backend="aot_eager", fullgraph=whole)(a.clone(), x)
    expected = function(a, x)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, expected)))


def test_pickles_have_upstreams_names_and_copies_their_own_memory():
    a = draw(("cached", "numbers"))
    data = pickle.dumps(a, 2)
    assert b"torch_sparse.tensor\nSparseTensor" in data
    assert b"torch_sparse.storage\nSparseStorage" in data
    assert b"opwheel" not in data
    for twin in pickle.loads(data), copy.deepcopy(a), a.clone():
        check(twin, dense(a))
        assert twin.storage.col().data_ptr() != a.storage.col().data_ptr()
    shallow = a.copy().set_value_(None)
    assert a.has_value()
    assert shallow.storage.col() is a.storage.col()


def test_moving_takes_the_caches_along():
    a = draw(("cached", "numbers"))
    assert a.to("cpu") is a.cpu() is a.double() is a
    moved = a.to("meta", torch.float16, non_blocking=True)
    assert {part.device.type for part in vars(moved.storage).values() if torch.is_tensor(part)} == {
        "meta"
    }
    assert (moved.dtype(), moved.storage.num_cached_keys()) == (torch.float16, 5)


@pytest.mark.only_on("linux")
def test_workers_take_and_give_matrices():
    a = draw(("cached", "numbers"))
    assert not a.is_shared()
    assert a.share_memory_().is_shared()
    loader = torch.utils.data.DataLoader(
        range(6),
        batch_size=3,
        collate_fn=lambda rows: a[rows].t(),
        num_workers=1,
        multiprocessing_context="fork",
    )
    check(torch_sparse.cat(list(loader), 1), dense(a).t())
