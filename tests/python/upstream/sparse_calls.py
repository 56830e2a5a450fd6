"""Records what a torch_sparse does: `sparse_calls.py real|ours FOLDER`.

It writes its files under its own name. If the other's are there, it also writes a report.
"""

import importlib
import inspect
import pickle
import re
import sys
from pathlib import Path

import torch

SIDE, FOLDER = sys.argv[1], Path(sys.argv[2])
if SIDE == "ours":
    from support.processes import UPSTREAM_PACKAGES

    sys.modules.update(dict.fromkeys(UPSTREAM_PACKAGES))
    import opwheel

    opwheel.compat.install()

import torch_sparse as ts  # noqa: E402
from torch_geometric import EdgeIndex  # noqa: E402
from torch_geometric.data import Data, InMemoryDataset  # noqa: E402
from torch_geometric.transforms import ToSparseTensor  # noqa: E402
from torch_sparse import SparseTensor  # noqa: E402

# `a` and `b` are 9 by 9. `index` and `value` are unsorted and repeat, and `pair` is their matrix.
OF_ANY = """
    a; a.t(); a.t().t(); a.csr(); a.csc(); a.to_dense(); a.get_diag(); repr(a)
    a.fill_cache_().storage._csr2csc; a.storage.csc2csr(); a.storage.colcount()
    a.storage.rowcount(); a.storage.cached_keys(); a.clone().fill_cache_().storage.cached_keys()
    a.to_symmetric(); a.to_symmetric("max"); a.is_symmetric(); a.to_symmetric().is_symmetric()
    a[picks]; a[:, picks]; a[mask]; a[:, mask]; a[2:5, -4:]; a[3]; a[picks, mask]; a.permute(order)
    a.narrow(1, -3, 2); a.select(0, -1); a.sparse_reshape(3, -1); a.sparse_resize((10, 12))
    a.index_select_nnz(picks.unique(), "coo"); a.masked_select_nnz(a.storage.col() % 2 == 0, "csc")
    a.remove_diag(); a.remove_diag(-1); a.fill_diag(1.0); a.fill_diag(1.0, 2)
    a + b; a.sum(); a.sum(0); a.sum(1); a.max(); a.mean(); a == b; a == a.clone()
    ts.cat([a, b], 0); ts.cat([a, b[:4]], 1); ts.cat([a[:, :2], b], (0, 1))
    ts.cat([a, b], (0, 1)).__narrow_diag__((9, 9), (9, 9))
    a.numel(); a.dim(); a.density(); a.avg_row_length(); a.bandwidth(); a.avg_bandwidth()
    a.bandwidth_proportion(2); str(a.dtype()); a.half(); a.long(); a.to(torch.float64)
    a.fill_value(2); a.to_torch_sparse_coo_tensor().to_dense()
    SparseTensor.from_dense(a.to_dense()); a.saint_subgraph(picks.unique())
    a.sample_adj(order[:4], -1); pair.coalesce(); pair.coalesce("mean"); pair.is_coalesced()
    ts.coalesce(index, value, 9, 9, "min"); ts.transpose(index, value, 9, 9)
    ts.transpose(index, value, 9, 9, False); from_wrapped(index, value).to_symmetric()
"""
OF_SCALARS = """
    a @ x; a @ x.double(); a.matmul(x, "mean"); a.matmul(x, "min"); a.matmul(x, "max"); a @ b
    a * x[:, :1]; x[:, :1].t() * a; a + x[:, :1]; a.clone().mul_(x[:, :1]); a.set_diag()
    a.mul_nnz(a.storage.col().float(), "coo"); a.add_nnz(a.storage.col().float(), "csr")
    a.to_torch_sparse_csr_tensor().to_dense(); a.to_torch_sparse_csc_tensor().to_dense()
    a.to_scipy("csc").toarray().tolist(); SparseTensor.from_scipy(a.to_scipy("coo"))
    a.reverse_cuthill_mckee(); SparseTensor.eye(3, 5).csc(); ts.eye(3)
"""
OF_VALUES = """
    a * b; a.mean(0); a.min(1); a.max(0); a.fill_diag(3.0, -1)
    a.set_value(a.storage.value(), "csc"); ts.spadd(index, value, index.flip(0), value, 9, 9)
"""
OF_NUMBERS = """
    a.set_diag(x[:, 0]); ts.spmm(index, value, 9, 9, x); ts.spmm(index, value, 9, 9, x.repeat(1, 8))
    ts.spspmm(index, value, index, value, 9, 9, 9); gradients(a, x, "sum"); gradients(a, x, "mean")
"""
OF_VECTORS = """
    a[..., 1]; a[:, :, [2, 0]]; a.sum(-1); a.max(2); ts.cat([a, a], -1); a * x[:, None]
"""
CALLS = [
    (None, OF_ANY + OF_SCALARS),
    ((), OF_ANY + OF_SCALARS + OF_VALUES + OF_NUMBERS),
    ((3,), OF_ANY + OF_VALUES + OF_VECTORS),
]


def plain(result):
    if isinstance(result, SparseTensor):
        row, col, value = result.coo()
        return [result.sizes(), row, col, value]
    return [plain(each) for each in result] if isinstance(result, (tuple, list)) else result


def gradients(a, x, reduce):
    a, x = a.clone().requires_grad_(), x.clone().requires_grad_()
    return torch.autograd.grad(a.matmul(x, reduce).square().sum(), (a.storage.value(), x))


def inputs(seed, features):
    torch.manual_seed(seed)

    def values(count):
        # Small integers, so that products cancel and sums are exact.
        return None if features is None else torch.randint(-2, 3, (count, *features)).float()

    def matrix():
        places = (torch.rand(9, 9) < 0.3).nonzero()
        shuffled = places[torch.randperm(len(places))].t()
        return SparseTensor.from_edge_index(shuffled, values(len(places)), (9, 9))

    index, value = torch.randint(0, 9, (2, 60)), values(60)
    return dict(
        a=matrix(),
        b=matrix(),
        index=index,
        value=value,
        pair=SparseTensor.from_edge_index(index, value),
        x=torch.randn(9, 3),
        picks=torch.randint(0, 9, (5,)),
        mask=torch.rand(9) < 0.6,
        order=torch.randperm(9),
    )


def from_wrapped(index, value):
    """Upstream's native ops cannot read PyTorch Geometric's subclass of Tensor."""
    return SparseTensor.from_edge_index(EdgeIndex(index) if SIDE == "ours" else index, value)


def results():
    found = {}
    for seed in range(5):
        for features, text in CALLS:
            for call in re.split(r"\s*[;\n]\s*", text.strip()):
                names = {**globals(), **inputs(seed, features)}
                found[seed, features, call] = plain(eval(call, names))
    return found


def signatures():
    def of(function):
        return [(p.name, repr(p.default)) for p in inspect.signature(function).parameters.values()]

    found = {}
    # Bound, since the name of `self` varies.
    for each in SparseTensor.eye(1), SparseTensor.eye(1).storage:
        for name, method in inspect.getmembers(each, inspect.ismethod):
            if name != "from_scipy":
                found[f"{type(each).__name__}.{name}"] = of(method)
        found[type(each).__name__] = sorted(vars(each))
    for path in Path(ts.__file__).parent.glob("[a-z]*.py"):
        module = importlib.import_module(f"torch_sparse.{path.stem}")
        for name, function in inspect.getmembers(module, inspect.isfunction):
            # Upstream's tensor.py and storage.py hold their classes' methods as functions too.
            is_own = function.__module__ == module.__name__ and function.__name__ == name
            is_method = path.stem in ("tensor", "storage") and name != "get_layout"
            if (is_own and not is_method) or SIDE == "ours":
                found[f"{module.__name__}.{name}"] = of(function)
    for name in ts.__all__:
        found[name] = getattr(getattr(ts, name), "__module__", ts.__version__)
    return found


def matrices():
    drawn = [inputs(0, features)["a"] for features, _ in CALLS]
    return [drawn[0], drawn[1].fill_cache_(), SparseTensor(None, *drawn[2].csr(), is_sorted=True)]


def graphs():
    edges = [torch.stack(inputs(seed, None)["a"].coo()[:2]) for seed in range(3)]
    return [ToSparseTensor()(Data(edge_index=each, num_nodes=9)) for each in edges]


def smooth(a: SparseTensor, x: torch.Tensor):
    a = ts.fill_diag(a, 1.0)
    return ts.t(a), ts.matmul(a, x, "mean")


def write(folder):
    folder.mkdir(exist_ok=True)
    (folder / "matrices.pickle").write_bytes(pickle.dumps(matrices()))
    torch.save(matrices(), folder / "matrices.pt")
    InMemoryDataset.save(graphs(), str(folder / "data.pt"))
    torch.jit.save(torch.jit.script(smooth), str(folder / "smooth.pt"))


def read(folder):
    """What comes of the files, and what should."""
    data = InMemoryDataset()
    data.load(str(folder / "data.pt"))
    loaded = pickle.loads((folder / "matrices.pickle").read_bytes())
    loaded += torch.load(folder / "matrices.pt", weights_only=True) + [x.adj_t for x in data]
    made = matrices() * 2 + [x.adj_t for x in graphs()]
    found = [plain([(a, a.t(), a.csr()) for a in each]) for each in (loaded, made)]
    if SIDE == "real":
        import opwheel  # for the ops in a file that the stand-in scripted

        opwheel.load()
    x = torch.randn(9, 2)
    found[0].append(plain(torch.jit.load(str(folder / "smooth.pt"))(made[1], x)))
    found[1].append(plain(smooth(made[1], x)))
    return found


assert (Path(ts.__file__).parents[1].name == "compat") == (SIDE == "ours")
other = FOLDER / ("real" if SIDE == "ours" else "ours")
write(FOLDER / SIDE)
if other.exists():
    report = dict(results=results(), signatures=signatures(), read=read(other))
    torch.save(report, FOLDER / f"{SIDE}.pt")
