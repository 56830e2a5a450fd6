"""Models of one node of our domain, as docs/onnx-library.md has them, and without the exporter."""

import os

import numpy
import onnx
import onnxruntime
import torch
from onnx import helper

import opwheel.onnx
from opwheel.onnx._catalog import our_ops
from opwheel.onnx._graph import ELEMENT_TYPES, Value
from opwheel.onnx._native import output_types
from opwheel.onnx._result_types import result_types

# The variable is for a sanitized build.
LIBRARY = os.environ.get("ONNXRUNTIME_OPS") or opwheel.onnx.library_path()
NUMBERS = {"int": torch.int64, "int[]": torch.int64, "float": torch.float64, "bool": torch.bool}


def options(threads=1):
    given = onnxruntime.SessionOptions()
    given.log_severity_level = 4
    given.intra_op_num_threads = threads
    given.add_session_config_entry("session.intra_op.allow_spinning", "0")
    given.register_custom_ops_library(LIBRARY)
    return given


def open_session(model, threads=1):
    model = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(model, options(threads), ["CPUExecutionProvider"])


def inputs_of(op, sample):
    """Pairs of an argument's name and a tensor; and the strings."""
    inputs, words = [], {}
    for declared in our_ops()[f"opwheel::{op}"]["arguments"]:
        name, kind = declared["name"], declared["type"]
        value = sample.get(name)
        if kind == "str" and value is not None:
            words[f"string_{name}"] = value
        elif kind == "Tensor[]":
            inputs += [(name, each) for each in value]
        elif value is not None:
            inputs.append((name, torch.as_tensor(value, dtype=NUMBERS.get(kind))))
    return inputs, words


def exporter_s_types(op, sample, knows_ranks=True):
    def outline(value):
        if torch.is_tensor(value):
            return Value(None, None, value.dtype, value.dim() if knows_ranks else None)
        return list(map(outline, value)) if isinstance(value, list) else value

    signature = our_ops()[f"opwheel::{op}"]
    arguments = [outline(sample.get(x["name"], x.get("default"))) for x in signature["arguments"]]
    return list(output_types(signature, result_types(signature, arguments)))


def in_numpy(dtype):
    """NumPy has no bfloat16, so the model casts."""
    return torch.float32 if dtype == torch.bfloat16 else dtype


def model_of(op, inputs, dtypes, /, **attributes):
    def declared(name, dtype):
        return helper.make_tensor_value_info(name, ELEMENT_TYPES[dtype], None)

    def cast(source, target, dtype):
        return helper.make_node("Cast", [source], [target], to=ELEMENT_TYPES[dtype])

    given = [f"in{i}" + "_cast" * (x.dtype == torch.bfloat16) for i, (_, x) in enumerate(inputs)]
    made = [f"out{i}" + "_cast" * (x == torch.bfloat16) for i, x in enumerate(dtypes)]
    attributes = {
        "domain_version": 1,
        "arguments": ",".join(name for name, _ in inputs),
        **attributes,
    }
    attributes = {name: value for name, value in attributes.items() if value is not None}
    graph = helper.make_graph(
        [
            *(cast(x[:-5], x, torch.bfloat16) for x in given if x.endswith("_cast")),
            helper.make_node(op, given, made, domain="org.opwheel", **attributes),
            *(cast(x, x[:-5], torch.float32) for x in made if x.endswith("_cast")),
        ],
        op,
        [declared(f"in{i}", in_numpy(x.dtype)) for i, (_, x) in enumerate(inputs)],
        [declared(f"out{i}", in_numpy(x)) for i, x in enumerate(dtypes)],
        value_info=[declared(x, torch.bfloat16) for x in made if x.endswith("_cast")],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("org.opwheel", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def feed_of(inputs):
    return {
        f"in{i}": x.to(in_numpy(x.dtype)).contiguous().numpy() for i, (_, x) in enumerate(inputs)
    }


class Node:
    """For samples of the same kind as `sample`."""

    def __init__(self, op, sample, /, types=None, threads=1, **attributes):
        types = exporter_s_types(op, sample) if types is None else types
        inputs, words = inputs_of(op, sample)
        attributes = {"shapes": ",".join(each.rule for each in types), **words, **attributes}
        self.op, self.dtypes = op, [each.dtype for each in types]
        self.session = open_session(model_of(op, inputs, self.dtypes, **attributes), threads)

    def __call__(self, sample):
        arrays = self.session.run(None, feed_of(inputs_of(self.op, sample)[0]))
        return [torch.from_numpy(numpy.array(x)).to(dtype) for x, dtype in zip(arrays, self.dtypes)]
