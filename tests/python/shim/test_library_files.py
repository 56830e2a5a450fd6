"""The matrix file that comes in the wheel."""

import json
from pathlib import Path

import opwheel
from opwheel._base.flavors import cuda_flavors

PACKAGE = Path(opwheel.__file__).parent


def test_matrix_is_consistent():
    matrix = json.loads((PACKAGE / "matrix.json").read_text())
    assert matrix["flavors"]["cpu"]["pins"] == list(matrix["pins"])
    for flavor in matrix["flavors"].values():
        assert set(flavor["pins"]) <= set(matrix["pins"])
        assert flavor["stable"] == (matrix["stable_since"] in flavor["pins"])
    for name, flavor in cuda_flavors(matrix).items():
        assert flavor["distribution"] == f"opwheel-{name}"
        assert name == "cu" + flavor["toolkit"].replace(".", "")
        assert flavor["toolkit"].startswith(f"{flavor['cuda_major']}.")
        # The last one gets the PTX.
        assert flavor["architectures"] == sorted(flavor["architectures"])
    for minor, pin in matrix["pins"].items():
        assert pin["release"].startswith(f"{minor}.")
