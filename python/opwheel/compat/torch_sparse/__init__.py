"""opwheel's stand-in for torch_sparse. It is imported under that name, which pickles record."""

from . import _methods, _torchscript
from . import typing as typing
from . import utils as utils
from .add import add, add_, add_nnz, add_nnz_
from .bandwidth import reverse_cuthill_mckee
from .cat import cat
from .coalesce import coalesce
from .convert import from_scipy, from_torch_sparse, to_scipy, to_torch_sparse
from .diag import fill_diag, get_diag, remove_diag, set_diag
from .eye import eye
from .index_select import index_select, index_select_nnz
from .masked_select import masked_select, masked_select_nnz
from .matmul import matmul
from .metis import partition
from .mul import mul, mul_, mul_nnz, mul_nnz_
from .narrow import __narrow_diag__, narrow
from .permute import permute
from .reduce import max, mean, min, sum
from .rw import random_walk
from .saint import saint_subgraph
from .sample import sample, sample_adj
from .select import select
from .spadd import spadd
from .spmm import spmm
from .spspmm import spspmm
from .storage import SparseStorage
from .tensor import SparseTensor
from .transpose import t, transpose

__version__ = "0.6.18"

__all__ = [
    "SparseStorage",
    "SparseTensor",
    "__narrow_diag__",
    "__version__",
    "add",
    "add_",
    "add_nnz",
    "add_nnz_",
    "cat",
    "coalesce",
    "eye",
    "fill_diag",
    "from_scipy",
    "from_torch_sparse",
    "get_diag",
    "index_select",
    "index_select_nnz",
    "masked_select",
    "masked_select_nnz",
    "matmul",
    "max",
    "mean",
    "min",
    "mul",
    "mul_",
    "mul_nnz",
    "mul_nnz_",
    "narrow",
    "partition",
    "permute",
    "random_walk",
    "remove_diag",
    "reverse_cuthill_mckee",
    "saint_subgraph",
    "sample",
    "sample_adj",
    "select",
    "set_diag",
    "spadd",
    "spmm",
    "spspmm",
    "sum",
    "t",
    "to_scipy",
    "to_torch_sparse",
    "transpose",
]

_methods.attach(
    [
        *(add, add_, add_nnz, add_nnz_, mul, mul_, mul_nnz, mul_nnz_, matmul, sum, mean, min, max),
        *(narrow, __narrow_diag__, select, permute, t, remove_diag, set_diag, fill_diag, get_diag),
        *(index_select, index_select_nnz, masked_select, masked_select_nnz),
        *(random_walk, sample, sample_adj, saint_subgraph, partition, reverse_cuthill_mckee),
    ]
)
_torchscript.register_classes()
