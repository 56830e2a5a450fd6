"""Whole models with native=True."""

import io
import sys

import onnx
import onnxruntime
import pytest
import torch

import opwheel.onnx
from opwheel import ops
from opwheel.onnx import ExportError
from support import torchscript
from support.calling import Calling
from support.exporting import NATIVE, assert_exports, each_exporter, export
from support.growing_inputs import boxes, columns, graph, index, rows
from support.onnx_models import Gnn, PointNet2, export_native
from support.processes import output_of, run

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit._trace.TracerWarning")


@each_exporter
@pytest.mark.parametrize("kind", [Gnn, PointNet2])
def test_a_model_at_other_sizes(kind, dynamo, tmp_path):
    model, path = kind(), tmp_path / "model.onnx"
    export_native(model, path, dynamo)
    for count in 1, 7, 3000:
        opwheel.onnx.verify(model, model.inputs(count), path)

    file = onnx.load(path)
    onnx.checker.check_model(file, full_check=True)
    assert {each.domain: each.version for each in file.opset_import}[NATIVE] == 1
    assert not {"ScatterElements", "Loop"} & {node.op_type for node in file.graph.node}
    assert {"Gemm", "MatMul"} & {node.op_type for node in file.graph.node}
    declared = {x.name: x.type.tensor_type for x in (*file.graph.value_info, *file.graph.output)}
    for name in [name for x in file.graph.node if x.domain == NATIVE for name in x.output]:
        assert declared[name].elem_type and len(declared[name].shape.dim) in (1, 2)


def sum_up(src, groups):
    return ops.scatter_sum(src, groups, 0, dim_size=src.size(0))


def messages(n=6):
    return rows(2 * n), index(n)


@each_exporter
def test_the_next_export_is_standard_again(dynamo):
    assert export(sum_up, messages(), dynamo, native=True).ours == ["scatter_sum"]
    assert "ScatterElements" in export(sum_up, messages(), dynamo).operators


@each_exporter
def test_verify_finds_the_library(dynamo, tmp_path):
    path, model = tmp_path / "model.onnx", Calling(sum_up).eval()
    opwheel.onnx.export(model, messages(), path, dynamo=dynamo, native=True, verify=True)
    with pytest.raises(ExportError, match="is not the model's"):
        opwheel.onnx.verify(Calling(lambda *given: -sum_up(*given)), messages(), path)
    with pytest.raises(Exception, match=f"{NATIVE}:scatter_sum.* is not a registered"):
        onnxruntime.InferenceSession(path)


@each_exporter
def test_an_op_without_a_standard_form_points_to_native(dynamo):
    with pytest.raises(ExportError, match=r"opwheel::overdrive.*native=True"):
        export(lambda x: ops.overdrive(x), [rows(5)], dynamo)


@each_exporter
def test_plain_export(dynamo, tmp_path):
    model, path = Calling(sum_up).eval(), tmp_path / "model.onnx"
    with opwheel.onnx.translations(native=True) as table:
        options = dict(custom_translation_table=table) if dynamo else dict(opset_version=18)
        torch.onnx.export(model, messages(), path, dynamo=dynamo, **options)
    assert NATIVE in [node.domain for node in onnx.load(path).graph.node]
    opwheel.onnx.verify(model, messages(), path)


@each_exporter
def test_a_registration_wins(dynamo, monkeypatch):
    own = {"opwheel::overdrive": lambda g, x, gain, colour: -x}
    monkeypatch.setattr("opwheel.onnx._catalog.USER_OPS", own)
    monkeypatch.setattr("opwheel.onnx._interception.USER_OPS", own)
    exported = export(lambda x: ops.overdrive(x), [rows(5)], dynamo, native=True)
    assert not exported.ours and "Neg" in exported.operators


@each_exporter
@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_other_floats_among_standard_operators(dtype, dynamo):
    """onnxruntime recasts float16 around the nodes that it has no kernel for."""

    def model(x, groups):
        largest, arg = ops.scatter_max(x.abs() + 1, groups, 0, dim_size=x.size(0))
        return ops.scatter_mean(largest * 2, groups, 0).relu() + 1, arg

    example, other = ((x.to(dtype), groups) for x, groups in (messages(), messages(20)))
    assert_exports(model, example, [other], dynamo, native=True)


class OnBuffers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("pos", torch.rand(20, 3))

    def forward(self, x):
        source, target = ops.knn_graph(ops.sampled_add(self.pos, self.pos), 4)
        return ops.scatter_mean(x[source], target, 0, dim_size=20)


@each_exporter
def test_nodes_whose_inputs_are_all_constants(dynamo):
    exported = assert_exports(OnBuffers().eval(), [rows(20)], [], dynamo, native=True, fixed=True)
    assert exported.ours == ["sampled_op", "knn", "scatter_mean"]


@each_exporter
def test_a_float_keeps_its_digits(dynamo):
    points = torch.tensor([[0.0], [0.1 + 1e-12], [0.1 - 1e-12]], dtype=torch.float64)
    assert_exports(lambda x: ops.radius(x, x, 0.1), [points], [], dynamo, native=True, fixed=True)


@each_exporter
def test_each_run_and_each_call_draws_anew(dynamo):
    def model(x, row, col):
        starts = [ops.fps(x, ratio=0.01) for _ in range(2)]
        return *starts, ops.random_walk(row, col, row[:50], 8), ops.graclus_cluster(row, col)

    inputs = torch.rand(5000, 3), index(50), columns(50)
    exported = export(model, inputs, dynamo, native=True)
    first, second = exported(*inputs), exported(*inputs)
    assert not any(map(torch.equal, first, second)) and not torch.equal(*first[:2])
    edges = set(zip(inputs[1].tolist(), inputs[2].tolist()))
    for walk in first[2].tolist():
        assert all(step in edges or step[0] not in inputs[1] for step in zip(walk, walk[1:]))
    for node, lowest in enumerate(first[3].tolist()):
        assert lowest == node or {(node, lowest), (lowest, node)} & edges


def test_an_upstream_name_draws_anew():
    def model(rowptr, col):
        return torch.ops.torch_cluster.random_walk(rowptr, col, col, 20, 1.0, 1.0)[0]

    inputs = list(graph(40).values())
    exported = export(model, inputs, False, native=True)
    assert not torch.equal(*exported(*inputs), *exported(*inputs))


@each_exporter
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_a_permutation(dtype, dynamo):
    exported = export(lambda x: torch.randperm(x.size(0), dtype=dtype), [rows(5)], dynamo)
    (order,) = exported(rows(300))
    assert order.dtype == dtype and sorted(order.tolist()) == list(range(300)) != order.tolist()


def sampled(rowptr, col, seed):
    row, _, node, edge, nodes, _ = ops.neighbor_sample(rowptr, col, seed, [-1, -1])
    _, kept, none = torch.ops.opwheel.subgraph(rowptr, col, node, False)
    assert edge is not None and none is None
    return row, node[: nodes[0] + nodes[1]], edge, kept


def to_sample(n):
    return *graph(n).values(), torch.arange(n // 3)


def scripted(rowptr, col, seed):
    row, _, node, edge, nodes, _ = ops.neighbor_sample(rowptr, col, seed, [-1, -1])
    assert edge is not None
    return row, node[: nodes[0] + nodes[1]], edge


def looped(x, groups):
    """The exporter loses the rank of x."""
    for _ in range(groups.size(0) % 3 + 1):
        x = ops.scatter_max(x.reshape(x.shape), groups, 0, None, x.size(0))[0] + 1
    if x.size(0) > 20:
        x = ops.scatter_mean(x, groups, 0)
    return x


@pytest.mark.parametrize(
    "function, inputs", [(scripted, to_sample), (looped, messages)], ids=["sampler", "loop"]
)
def test_a_script(function, inputs):
    model, file = torchscript.script(function), io.BytesIO()
    axes = {f"in{i}": {0: f"size{i}"} for i in range(len(inputs(9)))}
    opwheel.onnx.export(
        model, inputs(9), file, native=True, input_names=list(axes), dynamic_axes=axes
    )
    for n in 9, 40:
        opwheel.onnx.verify(model, inputs(n), file)


@each_exporter
def test_counts_and_none_among_results(dynamo):
    assert_exports(sampled, to_sample(12), [to_sample(40)], dynamo, native=True)


@pytest.mark.compilers
def test_an_exported_program():
    def model(given, scores):
        return torch.ops.torchvision.nms(given, scores, 0.3), ops.box_iou(given, given)

    count = torch.export.Dim("count")
    example = boxes(9), torch.rand(9)
    program = torch.export.export(Calling(model), example, dynamic_shapes=(({0: count},) * 2,))
    result = opwheel.onnx.export(program, native=True)
    assert [x.op_type for x in result.model.graph if x.domain == NATIVE] == ["nms", "box_iou"]
    opwheel.onnx.verify(program, (boxes(50), torch.rand(50)), result)


def maybe_weighted(rowptr, col, idx):
    value = col.float() if col.size(0) > 9 else None
    return torch.ops.opwheel.relabel_one_hop(rowptr, col, value, idx, False)[0]


def test_a_result_that_may_or_may_not_be_none_is_refused():
    with pytest.raises(ExportError, match=r"relabel_one_hop.*knows if an argument is None"):
        axes = dict(input_names=["rowptr", "col"], dynamic_axes={"col": {0: "count"}})
        opwheel.onnx.export(
            torchscript.script(maybe_weighted), to_sample(9), io.BytesIO(), native=True, **axes
        )


def test_a_dim_that_the_model_computes_is_refused():
    with pytest.raises(ExportError, match=r"opwheel::scatter_sum.*dim must be a constant"):
        model = lambda x, groups: torch.ops.opwheel.scatter_sum(x, groups, x.size(1) - 3)  # noqa: E731
        export(model, messages(), False, native=True)


SERVE = """
import sys, numpy, onnxruntime, opwheel.onnx
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(opwheel.onnx.library_path())
session = onnxruntime.InferenceSession(sys.argv[1], options)
feed = {"in0": numpy.ones((3, 16), "float32"), "in1": numpy.array([[0, 1], [1, 2]])}
loaded = [name for name in ("torch", "onnx", "onnxscript") if name in sys.modules]
print(session.run(None, feed)[0].shape, loaded)
"""


def test_a_server_imports_no_torch(tmp_path):
    export_native(Gnn(), tmp_path / "model.onnx", dynamo=False)
    assert output_of(run(sys.executable, "-c", SERVE, tmp_path / "model.onnx")) == "(3, 16) []"
