"""With native=True every op, function and upstream name exports, and runs at other sizes."""

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from contract.all_cases import CASES
from contract.running import assert_matches, for_cases
from opwheel import ops
from opwheel._torch.table import find_op
from support.calls import first_dtype
from support.exporting import each_exporter, export
from support.function_calls import FUNCTIONS, apply, calls_of
from support.paired_calls import alike_pairs, as_model
from support.upstream_calls import upstream_arguments

from .test_ops import SIZES as SIZE_NAMES

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit._trace.TracerWarning")

DENSE = "segment_matmul", "grouped_matmul"
SIZES = 14, 9
# These call no op of ours.
PLAIN_TORCH = "box_area", "box_convert", "remove_small_boxes"


def as_tensors(results):
    """While it is exported, a count is a tensor or a symbol."""
    leaves = [each for each in tree_leaves(results) if each is not None]
    return [x if torch.is_tensor(x) else torch.ones((), dtype=torch.int64) * x for x in leaves]


def has_complex(call):
    return any(torch.is_tensor(each) and each.is_complex() for each in tree_leaves(call))


def kind_of(call):
    """A file fixes each rank, and each number that is no size."""

    def kind(name, value):
        if isinstance(value, list):
            return [kind(name, each) for each in value]
        if torch.is_tensor(value):
            return value.dtype, value.dim()
        return int if name in SIZE_NAMES and value is not None and value < 2**20 else value

    items = call.items() if isinstance(call, dict) else enumerate(call)
    return str([(name, kind(name, value)) for name, value in items])


def with_copies(call):
    """The older exporter follows no write to an input."""
    return tree_map_only(torch.Tensor, torch.clone, call)


def export_pairs(function, pairs, dynamo, **options):
    """All in one model, since an export takes seconds. Gives it, and its two runs beside eager."""
    pairs = [pair for pair in pairs if not has_complex(pair)]
    # The dynamo exporter takes a second for each.
    examples, others = zip(*(pairs[:1] + pairs[1:][-1:] if dynamo else pairs))
    model, tensors = as_model(
        lambda calls: list(map(function, with_copies(calls))), examples, others, as_tensors
    )
    exported = export(model, tensors(0), dynamo, **{"native": True, **options})
    runs = []
    for side in [0] if options.get("fixed") else [0, 1]:
        generator = torch.get_rng_state()
        expected = model(*tensors(side))
        is_random = not torch.equal(generator, torch.get_rng_state())
        actual = exported(*tensors(side))
        assert [(x.dtype, x.dim()) for x in actual] == [(x.dtype, x.dim()) for x in expected]
        runs += [(actual, expected)] * (not is_random)
    return exported, runs


def pairs_for(case, dynamo):
    """torch.export fixes a size of 0 or 1, which the samples have. test_a_function varies them."""
    pairs = alike_pairs(case.samples(first_dtype(case)), kind_of)
    return ([(first, first) for first, _ in pairs], True) if dynamo else (pairs, False)


def with_seed(case, sample):
    is_needed = case.seed and case.op != "fps"
    return {**({case.seed: torch.tensor(7)} if is_needed else {}), **sample}


@each_exporter
@for_cases(lambda case: "backward" not in case.op)
def test_an_op_is_one_node(case, dynamo):
    pairs, fixed = pairs_for(case, dynamo)
    pairs = [[with_seed(case, each) for each in pair] for pair in pairs]
    op = find_op(f"opwheel::{case.op}")
    exported, runs = export_pairs(lambda call: op(**call), pairs, dynamo, fixed=fixed)
    # A trace has a twin of spspmm_sum.
    wanted = set() if case.op in DENSE else {case.op.lstrip("_")}
    assert {each.lstrip("_") for each in exported.ours} == wanted
    assert len(exported.ours) <= len(pairs) and runs
    for actual, expected in runs:
        if "matmul" in case.op or case.op == "_segment_outer":
            for ours, eager in zip(actual, expected):
                assert_matches(case, ours, eager)
        else:
            torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


@each_exporter
def test_grouped_matmul_needs_no_library(dynamo):
    (case,) = (each for each in CASES if each.op == "grouped_matmul")
    pairs, fixed = pairs_for(case, dynamo)
    call = lambda sample: torch.ops.opwheel.grouped_matmul(**sample)  # noqa: E731
    for actual, expected in export_pairs(call, pairs, dynamo, fixed=fixed, native=False)[1]:
        torch.testing.assert_close(actual, expected)


@each_exporter
@pytest.mark.parametrize("name", [each for each in FUNCTIONS if each not in PLAIN_TORCH])
def test_a_function(name, dynamo):
    pairs = list(zip(*(calls_of(name, n) for n in SIZES)))
    _, runs = export_pairs(lambda call: apply(getattr(ops, name), call), pairs, dynamo)
    for actual, expected in runs:
        torch.testing.assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize(
    "case, name",
    [pytest.param(case, name, id=name) for case in CASES for name in case.upstream],
)
def test_an_upstream_name(case, name):
    """The dynamo exporter sees only the ops that these call."""
    samples = case.samples(first_dtype(case))
    calls = filter(None, (upstream_arguments(name, sample) for sample in samples))
    # Python lets None pass for a tensor that is not optional, and TorchScript does not.
    calls = [call for call in calls if case.op != "fps" or call[1] is not None]
    exported, runs = export_pairs(
        lambda call: find_op(name)(*call), alike_pairs(calls, kind_of), False
    )
    assert exported.ours or case.op in DENSE
    for actual, expected in runs:
        torch.testing.assert_close(actual, expected, equal_nan=True)
