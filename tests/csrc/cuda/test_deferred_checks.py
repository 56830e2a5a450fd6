"""OPWHEEL_CUDA_CHECKS=async, and CUDA graphs."""

import contextlib

import pytest
import torch

from contract.all_cases import CUDA_CASES
from contract.case import as_tuple, map_tensors
from opwheel import ops
from support import devices
from support.calls import first_dtype
from support.paths import ROOT
from support.processes import run_python

# These read a size, their clouds' pointers or a seed. The manual lists them.
NEED_THE_HOST = {
    "random_walk",
    "graclus",
    "nms",
    "batched_nms",
    "nms_rotated",
    "_nms_rotated_as_detectron2",
    "spspmm_sum",
    "_spspmm_sum",
    "knn",
    "radius",
    "radius_graph_periodic",
    "nearest",
    "fps",
    "segment_matmul",
    "_segment_outer",
}


def run(case, sample):
    return as_tuple(getattr(torch.ops.opwheel, case.op)(**sample))


@contextlib.contextmanager
def recording_a_graph(device):
    """Any wait for the stream is then an error. Gives what makes the results valid."""
    if device == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            yield
        graph.replay()
    else:
        devices.emulator().emulator_set_capturing(True)
        try:
            yield
        finally:
            devices.emulator().emulator_set_capturing(False)


@pytest.mark.parametrize("case", CUDA_CASES, ids=lambda case: case.op)
def test_the_results_are_the_same(case, monkeypatch):
    for sample in case.samples(first_dtype(case)):
        monkeypatch.setenv("OPWHEEL_CUDA_CHECKS", "wait")
        expected = run(case, sample)
        monkeypatch.setenv("OPWHEEL_CUDA_CHECKS", "async")
        torch.testing.assert_close(run(case, sample), expected, rtol=0, atol=0)


def with_sizes(case, sample):
    """The arguments that spare an op the look at its index."""
    declared = [each.name for each in getattr(torch.ops.opwheel, case.op).default._schema.arguments]
    if (
        case.op in ("_product_of_others", "_sum_of_group", "_max_of_group")
        or "edge_softmax" in case.op
    ):
        return {**sample, "dim_size": int(sample["index"].max()) + 1}
    if not {"dim_size", "initial"} <= set(declared) and case.op != "gather_csr":
        return sample
    return {**sample, "initial": torch.zeros_like(run(case, sample)[0])}


@pytest.mark.parametrize(
    "case", [case for case in CUDA_CASES if case.op not in NEED_THE_HOST], ids=lambda case: case.op
)
def test_an_op_can_be_recorded_in_a_graph(case, device):
    sample = with_sizes(case, next(iter(case.samples(first_dtype(case)))))
    expected = run(case, sample)
    names = [name for name in sample if name != "seed"]
    sample = map_tensors(lambda each: each.to(device), sample, names)
    with devices.deterministic_algorithms(True), recording_a_graph(device):
        actual = run(case, sample)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False)


def test_segment_matmul_can_be_recorded_with_ptr_on_the_cpu(device):
    input, other = torch.ones(3, 2).to(device), torch.arange(4.0).view(2, 2, 1).to(device)
    ptr = torch.tensor([0, 1, 3])
    # cuBLAS cannot set itself up within a graph.
    torch.ops.opwheel.segment_matmul(input, ptr, other)
    with recording_a_graph(device):
        out = torch.ops.opwheel.segment_matmul(input, ptr, other)
    assert out.cpu().tolist() == [[1], [5], [5]]


@pytest.mark.parametrize(
    "case", [case for case in CUDA_CASES if case.op in NEED_THE_HOST], ids=lambda case: case.op
)
def test_an_op_that_cannot_be_recorded_says_so(case, device):
    sample = next(iter(case.samples(first_dtype(case))))
    sample = map_tensors(lambda each: each.to(device), sample, set(sample) - {"seed"})
    refusal = pytest.raises(RuntimeError, match=f"{case.op}: .*a CUDA graph cannot record it")
    with recording_a_graph(device), refusal:
        run(case, sample)


def test_a_recorded_search_allows_for_any_float32(device):
    points = (torch.arange(5.0) * 1e20).to(device)
    with recording_a_graph(device):
        pairs, samples = ops.knn(points, points, 2), ops.fps(points, count=3, random_start=False)
    assert pairs.cpu()[1, -2:].tolist() == [4, 3]
    assert samples.cpu().tolist() == [0, 4, 2]


def test_bad_input_ends_in_an_assertion(device):
    done = run_python(
        f"""
        import sys, torch
        sys.path.append({str(ROOT / "tests")!r})
        from opwheel import ops
        from support import devices
        if {device == "emulated"}:
            devices.emulator()
        on_device = lambda values: torch.tensor(values).to("{device}")
        src = on_device([1.0, 2.0, 3.0])
        print(ops.scatter_sum(src, on_device([0, 7, 1]), dim_size=2).cpu())
        """,
        OPWHEEL_CUDA_CHECKS="async",
    )
    assert done.returncode != 0 and not done.stdout
    assert "opwheel: bad input. Run with OPWHEEL_CUDA_CHECKS=wait" in done.stderr


def test_an_unknown_choice_is_refused(monkeypatch):
    monkeypatch.setenv("OPWHEEL_CUDA_CHECKS", "off")
    with pytest.raises(
        RuntimeError, match="OPWHEEL_CUDA_CHECKS is 'off', but the choices are wait"
    ):
        ops.scatter_sum(torch.ones(1), torch.zeros(1, dtype=torch.int64))
