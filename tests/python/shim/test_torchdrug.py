"""install() beside a package with torchdrug's layout, which compiles at each call."""

import pytest

from support.processes import output_of, run_python

COMPILES = "def {}(*given):\n    raise RuntimeError('compiling')\n"
FILES = {
    "__init__.py": "",
    "utils/__init__.py": "from .torch import sparse_coo_tensor",
    "utils/torch.py": COMPILES.format("sparse_coo_tensor"),
    "layers/__init__.py": "from . import functional",
    "layers/functional/__init__.py": "from .spmm import generalized_spmm, generalized_rspmm",
    "layers/functional/spmm.py": "".join(
        map(COMPILES.format, ["generalized_spmm", "generalized_rspmm"])
    ),
}
INSTALL = "opwheel.compat.install()"
IMPORT = "from torchdrug import utils; from torchdrug.layers import functional"


@pytest.mark.parametrize(
    "steps",
    [(f"{INSTALL}; assert 'torchdrug' not in sys.modules", IMPORT), (IMPORT, INSTALL)],
    ids=["before", "after"],
)
def test_it_compiles_nothing(steps, tmp_path):
    for name, code in FILES.items():
        file = tmp_path / "torchdrug" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(code)
    code = f"""
        import opwheel, torch
        {"; ".join(steps)}
        indices, x = torch.tensor([[0, 0], [0, 1], [0, 0]]), torch.tensor([[1.0], [10.0]])
        matrix = utils.sparse_coo_tensor(indices[:2], torch.ones(2), (1, 2))
        print(functional.generalized_spmm(matrix, x).item())
        relations = utils.sparse_coo_tensor(indices, torch.ones(2), (1, 2, 1))
        print(functional.generalized_rspmm(relations, x[:1] * 3, x, sum="max").item())
        """
    assert output_of(run_python(code, PYTHONPATH=tmp_path)).split() == ["11.0", "30.0"]
