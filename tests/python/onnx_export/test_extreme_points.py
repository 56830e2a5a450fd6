"""The point ops' forms meet the contract on extreme input, long sums and far-apart labels."""

from collections import defaultdict

import pytest
import torch

from contract.all_cases import CASES
from contract.case import as_tuple, ints
from opwheel import ops
from support.exporting import assert_exports, each_exporter, export

# nearest has the form of knn.
OPS = "knn", "radius", "fps", "spline_basis", "spline_weighting"


def tensors_of(sample):
    return {name: value for name, value in sample.items() if torch.is_tensor(value)}


def dtypes_of(sample):
    return {each.dtype for each in tensors_of(sample).values()}


def kind_of(sample):
    return tuple(
        (name, (value.dtype, value.dim()) if torch.is_tensor(value) else value)
        for name, value in sample.items()
    )


@each_exporter
@pytest.mark.parametrize("case", [c for c in CASES if c.op in OPS], ids=lambda case: case.op)
def test_matches_eager(case, dynamo):
    kinds = defaultdict(list)
    for sample in *(sample for sample, _ in case.extreme()), *case.long():
        # NumPy has no bfloat16.
        if torch.bfloat16 not in dtypes_of(sample):
            kinds[kind_of(sample)].append(sample)
    kinds = list(kinds.values())
    if dynamo:
        # It runs the same lowerings, but takes seconds for each kind. Its optimizer looks at
        # constants, of which float64 has the extreme ones.
        kinds = [kind for kind in kinds if torch.float64 in dtypes_of(kind[0])][:1] or kinds[:1]

    def model(*tensors):
        rest, op = iter(tensors), getattr(torch.ops.opwheel, case.op)
        calls = [{**first, **dict(zip(tensors_of(first), rest))} for first, *_ in kinds]
        return [result for call in calls for result in as_tuple(op(**call))]

    def inputs(turn):
        return [x.clone() for kind in kinds for x in tensors_of(kind[turn % len(kind)]).values()]

    # torch.export reads no values, and takes a size of 1 for fixed.
    example = [x.new_ones([5] * x.dim()) for x in inputs(0)] if dynamo else inputs(0)
    exported = export(model, example, dynamo)
    for turn in range(max(map(len, kinds))):
        torch.testing.assert_close(exported(*inputs(turn)), model(*inputs(turn)), rtol=1e-5, atol=0)


@each_exporter
def test_a_batch_s_values_only_name_clouds(dynamo):
    def model(points, batch, gaps, ratios):
        return (
            ops.knn_graph(points, 2, batch),
            ops.fps(points, batch, 0.5, random_start=False),
            ops.fps(points, gaps.float(), ratios, random_start=False),
        )

    def inputs(*sizes):
        batch = torch.arange(len(sizes)).repeat_interleave(ints(*sizes))
        return torch.rand(sum(sizes), 2), batch + 10**17, batch, torch.rand(len(sizes))

    assert_exports(model, inputs(4, 3), [inputs(0, 5, 0, 9, 1, 0)], dynamo)
