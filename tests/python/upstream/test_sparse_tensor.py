"""The stand-in for torch_sparse against the real package: results, signatures and files."""

import sys
from pathlib import Path

import pytest
import torch

from support.processes import output_of, run


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("sparse"), Path(__file__).with_name("sparse_calls.py")
    # The first one has no files to read yet.
    for side in "ours", "real", "ours":
        output_of(run(sys.executable, script, side, folder, PYTHONPATH=script.parents[2]))
    return {side: torch.load(folder / f"{side}.pt") for side in ("real", "ours")}


def is_same(ours, theirs):
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    if torch.is_tensor(theirs):
        alike = torch.is_tensor(ours) and (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        return alike and torch.allclose(ours.double(), theirs.double(), rtol=1e-5, atol=1e-5)
    return ours == (pytest.approx(theirs) if isinstance(theirs, float) else theirs)


def test_results(reports):
    ours, theirs = reports["ours"]["results"], reports["real"]["results"]
    assert len(theirs) > 1000
    assert [call for call in theirs if not is_same(ours[call], theirs[call])] == []


def test_names_arguments_and_defaults(reports):
    ours, theirs = reports["ours"]["signatures"], reports["real"]["signatures"]
    assert len(theirs) > 200
    assert {name: ours.get(name) for name in theirs} == theirs


@pytest.mark.parametrize("reader", ["ours", "real"])
def test_pickles_data_sets_and_models_of_the_other_side(reports, reader):
    loaded, made = reports[reader]["read"]
    assert len(made) == 10
    assert is_same(loaded, made)
