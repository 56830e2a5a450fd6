"""Exports with every size dynamic, and runs the result."""

import io

import onnx
import onnxruntime
import pytest
import torch
from torch.utils._pytree import tree_leaves

import opwheel.onnx
from opwheel._torch.fakes import supports_compilers
from support.calling import Calling

EXPORTERS = (
    {"dynamo": True, "torchscript": False} if supports_compilers() else {"torchscript": False}
)
each_exporter = pytest.mark.parametrize("dynamo", EXPORTERS.values(), ids=EXPORTERS)
NATIVE = "org.opwheel"


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def dynamic(names, tensors, dynamo):
    if dynamo:
        sizes = tuple([torch.export.Dim.AUTO] * each.dim() for each in tensors)
        return dict(dynamic_shapes=(sizes,))
    axes = {name: {d: f"{name}_{d}" for d in range(x.dim())} for name, x in zip(names, tensors)}
    return dict(dynamic_axes=axes)


class Exported:
    """Holds that the file is valid, and has standard operators alone."""

    def __init__(self, serialized, domains=("",)):
        self.model = onnx.load_from_string(serialized)
        onnx.checker.check_model(self.model)
        assert not self.model.functions
        assert {node.domain for node in all_nodes(self.model.graph)} <= set(domains)
        self.operators = [node.op_type for node in all_nodes(self.model.graph)]
        self.ours = [x.op_type for x in all_nodes(self.model.graph) if x.domain == NATIVE]
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = 1
        if NATIVE in domains:
            options.register_custom_ops_library(opwheel.onnx.library_path())
        self.session = onnxruntime.InferenceSession(serialized, options)

    def __call__(self, *tensors):
        names = [each.name for each in self.session.get_inputs()]
        feed = {name: tensors[int(name[5:])].detach().numpy() for name in names}
        return [torch.from_numpy(each) for each in self.session.run(None, feed)]


def export(model, tensors, dynamo, domains=("",), fixed=False, **options):
    model = model if isinstance(model, torch.nn.Module) else Calling(model).eval()
    domains = (*domains, NATIVE) if options.get("native") else domains
    file = None if dynamo else io.BytesIO()
    names = [f"input{i}" for i in range(len(tensors))]
    options.update(
        {} if fixed else dynamic(names, tensors, dynamo), input_names=names, verbose=False
    )
    program = opwheel.onnx.export(model, tuple(tensors), file, dynamo=dynamo, **options)
    return Exported(program.model_proto.SerializeToString() if dynamo else file.getvalue(), domains)


def assert_exports(model, inputs, others, dynamo, **options):
    """Exports on `inputs`, and compares with eager on them and on each of `others`."""
    exported = export(model, inputs, dynamo, **options)
    for tensors in inputs, *others:
        expected = tree_leaves(model(*[each.clone() for each in tensors]))
        torch.testing.assert_close(exported(*tensors), expected, equal_nan=True)
    return exported
