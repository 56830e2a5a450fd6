"""Where an op refuses what a tensor holds, its graph gives no result."""

import itertools

import onnxruntime
import pytest
import torch
from onnxscript import ir
from torch.utils._pytree import tree_leaves

from contract.case import tensors_in, with_tensors
from contract.running import for_cases
from opwheel._torch.table import find_overload, in_order
from opwheel.onnx._catalog import translate
from opwheel.onnx._ir_graph import IrGraph
from opwheel.onnx._lowerings import LOWERINGS, LOWEST_OPSET
from support.calls import first_dtype


def run_lowering(op, sample):
    """With no exporter, since one would run the op itself or take seconds."""
    nodes, schema = [], find_overload(f"opwheel::{op}")._schema
    graph = IrGraph(LOWEST_OPSET, nodes, itertools.count())
    tensors = tensors_in(sample)
    raws = [graph.new_raw(x.dtype, [None] * x.dim()) for x in tensors]
    arguments = in_order(schema, [], with_tensors(sample, map(graph.wrap, raws)))
    results = tree_leaves(translate(schema, graph, arguments))
    outputs = [graph.op("Identity", each).raw for each in results]
    body = ir.Graph(raws, outputs, nodes=nodes, opset_imports={"": LOWEST_OPSET})
    body.name = op
    model = ir.serde.serialize_model(ir.Model(body, ir_version=10))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {raw.name: x.numpy() for raw, x in zip(raws, tensors)})


def is_strided(value):
    return torch.is_tensor(value) and not value.is_contiguous()


def is_about_values(case, good, changes):
    """The op takes other values in tensors of these shapes and dtypes."""
    fillings = torch.zeros_like, torch.ones_like, lambda x: x.clamp(0, 1).sort().values
    for fill, names in itertools.product(fillings, [changes, *([name] for name in changes)]):
        tensors = {name: changes[name] for name in names if torch.is_tensor(changes[name])}
        try:
            other = {**good, **changes, **{name: fill(x) for name, x in tensors.items()}}
            find_overload(f"opwheel::{case.op}")(**other)
        except RuntimeError:
            continue
        return True
    return False


@pytest.mark.completeness
@for_cases(lambda case: f"opwheel::{case.op}" in LOWERINGS)
def test_bad_values_fail_in_the_runtime(case):
    good = next(iter(case.samples(first_dtype(case))))
    assert run_lowering(case.op, good)
    taken = []
    for changes, pattern in case.bad():
        # A runtime's tensors have no strides, so an expanded one would take all its memory.
        if "memory" in pattern or "too large" in pattern or any(map(is_strided, changes.values())):
            continue
        if is_about_values(case, good, changes) or " holds " in pattern:
            try:
                run_lowering(case.op, {**good, **changes})
                taken.append(pattern)
            except Exception as error:
                assert "Non-zero status code returned while running" in str(error), pattern
    assert not taken


def test_a_negative_index_does_not_count_from_the_end():
    sample = dict(src=torch.ones(2), index=torch.tensor([1, -1]), dim=0)
    with pytest.raises(Exception, match="opwheel::scatter_sum: bad index"):
        run_lowering("scatter_sum", sample)
