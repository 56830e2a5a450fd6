"""What importing a drop-in does to a fresh process, with no line about opwheel."""

import json
import sys
import textwrap

import pytest

from opwheel._base.drop_ins import RELEASES
from support.drop_ins import unpacked
from support.processes import output_of, run, run_python

DEFINED = """
import importlib, torch
NAMES = {
    "torch_scatter": "torch_scatter::scatter_max",
    "torch_cluster": "torch_cluster::knn",
    "torch_sparse": "torch_sparse::hgt_sample",
    "torch_spline_conv": "torch_spline_conv::spline_basis",
    "pyg_lib": "pyg::hetero_neighbor_sample",
    "torchvision": "torchvision::nms",
}
def defined():
    return [each for each, name in NAMES.items() if torch._C._jit_get_schemas_for_operator(name)]
"""


def check(code, path, **variables):
    """The code asserts, and so has to reach its end."""
    code = f"{DEFINED}{textwrap.dedent(code)}\nprint('done')"
    assert output_of(run_python(code, ["torchvision"], PYTHONPATH=path, **variables)) == "done"


def test_each_defines_its_own_names_and_load_the_rest(drop_ins):
    code = f"""
        from importlib import metadata
        imported = []
        for name, release in {RELEASES}.items():
            assert importlib.import_module(name).__version__ == release
            assert metadata.version(name) == release + "+opwheel"
            imported.append(name)
            assert defined() == imported, defined()
        import opwheel
        assert opwheel.compat.install() == []
        assert defined() == list(NAMES)
        from torch_scatter.composite.softmax import scatter_softmax
        from torch_sparse import SparseTensor
        assert scatter_softmax is opwheel.ops.scatter_softmax
        assert SparseTensor.__module__ == "torch_sparse.tensor"
        assert not [name for name in sys.modules if name.startswith("opwheel.compat.torch")]
        """
    check(code, drop_ins)


def test_load_imports_none_and_lets_them_come_later(drop_ins, tmp_path):
    code = f"""
        import opwheel
        opwheel.load()
        assert defined() == list(NAMES) and "torch_scatter" not in sys.modules
        sys.path.append({str(drop_ins)!r})
        import pyg_lib, torch_scatter
        assert pyg_lib.ops.scatter_sum is torch_scatter.scatter_sum
        """
    check(code, unpacked(tmp_path, ["torch_scatter"]))


def test_from_many_threads(drop_ins):
    code = f"""
        import functools, opwheel
        from concurrent.futures import ThreadPoolExecutor
        def version_of(name):
            return __import__(name).__version__
        jobs = [functools.partial(version_of, name) for name in {list(RELEASES)}]
        jobs = [*jobs, opwheel.load, opwheel.compat.install] * 2
        sys.setswitchinterval(1e-4)
        with ThreadPoolExecutor(len(jobs)) as pool:
            results = list(pool.map(lambda job: job(), jobs))
        assert results == [*{list(RELEASES.values())}, None, []] * 2, results
        assert defined() == list(NAMES)
        """
    check(code, drop_ins)


@pytest.mark.parametrize("first", ["import torch_sparse", "opwheel.load()"])
def test_a_real_package_may_import_them_before_it_takes_its_names(first, tmp_path):
    real = """
        import torch
        from pyg_lib.ops import index_sort
        from torch_scatter import segment_csr
        library = torch.library.Library("torch_sparse", "FRAGMENT")
        library.define("ind2ptr(Tensor ind, int M) -> Tensor")
        library.impl("ind2ptr", lambda ind, M: ind + 100, "CompositeImplicitAutograd")
        """
    (tmp_path / "torch_sparse.py").write_text(textwrap.dedent(real))
    code = f"""
        import opwheel
        {first}
        opwheel.load()
        assert torch.ops.torch_sparse.ind2ptr(torch.tensor([1]), 2).tolist() == [101]
        assert defined() == list(NAMES)
        """
    check(code, unpacked(tmp_path, ["torch_scatter", "pyg_lib"]))


def test_torchscript_s_names_come_back_for_geometric_alone(drop_ins, tmp_path):
    (tmp_path / "torch_geometric.py").write_text("from torch.jit import load, save, script, trace")
    code = f"""
        vars(torch.jit).pop("script", None)
        import torch_scatter
        assert not hasattr(torch.jit, "script")
        sys.path.insert(0, {str(tmp_path)!r})
        import torch_geometric
        """
    check(code, drop_ins)


WORKERS = """
import json, torch
from torch_geometric import typing
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.transforms import ToSparseTensor

if __name__ == "__main__":
    ring = torch.stack([torch.arange(1, 9) % 8, torch.arange(8)])
    graph = ToSparseTensor()(Data(edge_index=ring, num_nodes=8))
    workers = dict(num_workers=1, multiprocessing_context="spawn")
    loader = NeighborLoader(graph, [1], batch_size=4, **workers)
    off = [name for name, value in vars(typing).items() if name[:5] == "WITH_" and not value]
    batches = [[batch.n_id.tolist(), batch.adj_t.nnz()] for batch in loader]
    print(json.dumps([off, batches]))
"""


def test_geometric_finds_all_and_so_does_a_spawned_worker(drop_ins, tmp_path):
    (tmp_path / "train.py").write_text(WORKERS)
    off, batches = json.loads(
        output_of(run(sys.executable, tmp_path / "train.py", PYTHONPATH=drop_ins))
    )
    not_ours = "WITH_PT", "WITH_WINDOWS", "WITH_TORCH_FRAME", "WITH_IPEX"
    custom_classes = "WITH_CPU_HASH_MAP", "WITH_CUDA_HASH_MAP"
    assert [name for name in off if not name.startswith(not_ours + custom_classes)] == []
    assert batches == [[[0, 1, 2, 3, 4], 4], [[4, 5, 6, 7, 0], 4]]
