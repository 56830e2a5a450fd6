"""opwheel.onnx.export and its companions, on whole models."""

import os
import sys

import onnx
import onnxruntime
import onnxscript
import pytest
import torch

import opwheel.onnx
from contract.all_cases import CASES
from contract.case import ints
from opwheel import ops
from opwheel.onnx import ExportError
from opwheel.onnx._lowerings import LOWERINGS
from support import torchscript
from support.calling import Calling
from support.calls import first_dtype
from support.exporting import Exported, assert_exports, each_exporter, export
from support.graph_model import graph_inputs
from support.manual import blocks_of
from support.paths import ROOT
from support.processes import output_of, run, run_python
from support.upstream_calls import CASE_OF, twin_of, upstream_arguments

BY_NAME = {case.op: case for case in CASES}


def messages(count=9, groups=4):
    return torch.randn(count, 3), torch.randint(groups, (count,))


LOWERED_NAMES = [name for name in CASE_OF if f"opwheel::{twin_of(name)}" in LOWERINGS]


@each_exporter
@pytest.mark.parametrize("namespace", sorted({name.partition("::")[0] for name in LOWERED_NAMES}))
def test_upstream_names(namespace, dynamo):
    calls = []
    for name in LOWERED_NAMES:
        if name.startswith(f"{namespace}::"):
            case = BY_NAME[twin_of(name)]
            sample = dict(next(iter(case.samples(first_dtype(case)))), initial=None)
            op = getattr(getattr(torch.ops, namespace), name.partition("::")[2])
            calls.append((op, upstream_arguments(name, sample)))

    def model(*tensors):
        rest = iter(tensors)
        return [
            op(*[next(rest) if torch.is_tensor(x) else x for x in given]) for op, given in calls
        ]

    tensors = [x.clone() for _, given in calls for x in given if torch.is_tensor(x)]
    others = [x * 0.75 if x.is_floating_point() else x for x in tensors]
    assert_exports(model, tensors, [others], dynamo, fixed=True)


def graph_model(x, value, row, col, image, boxes):
    rowptr = torch.ops.torch_sparse.ind2ptr(row, x.size(0))
    h = torch.ops.torch_sparse.spmm_sum(None, rowptr, col, value, None, None, x).tanh()
    edges = h[col] * torch.ops.torch_scatter.gather_csr(x, rowptr, None).sum(0)
    largest = torch.ops.torch_scatter.scatter_max(edges, col, 0, None, x.size(0))[0]
    kept = boxes[torch.ops.torchvision.nms(boxes[:, 1:], boxes[:, 4], 0.3)]
    pooled = torch.ops.torchvision.roi_align(image, kept, 1.0, 3, 2, 2, True)
    return largest, pooled.flatten(1), ops.roi_pool(image, kept, 2)


@pytest.mark.parametrize(
    "dynamo, opset", [(False, 18), (False, 19), (False, 20), (True, 18), (True, 21)]
)
def test_opsets(dynamo, opset):
    inputs, others = graph_inputs(9, 30), [graph_inputs(14, 25)]
    exported = assert_exports(graph_model, inputs, others, dynamo, opset_version=opset)
    assert [each.version for each in exported.model.opset_import] == [opset]


def test_opsets_for_which_onnxruntime_has_no_pooling():
    with pytest.raises(ExportError, match="roi_align to ONNX: opset_version must be below 22"):
        export(graph_model, graph_inputs(9, 30), True, opset_version=22)

    def model(image, boxes):
        return ops.roi_pool(image, boxes, 2)

    assert_exports(model, graph_inputs()[4:], [graph_inputs()[4:]], True, opset_version=23)


def test_scripted_function_and_file(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, src, index):
            groups = ops.scatter(src, index, 0, dim_size=src.size(0), reduce="max")
            return groups, ops.knn_graph(src, 2)

    def function(src, index):
        return ops.segment_sum_coo(src, index)

    torchscript.save(torchscript.script(Model()), str(tmp_path / "model.pt"))
    axes = dict(input_names=["src", "index"], dynamic_axes={"src": {0: "n"}, "index": {0: "n"}})
    for model in tmp_path / "model.pt", torchscript.script(function):
        inputs, others = (
            (src, index.sort().values) for src, index in (messages(), messages(20, 7))
        )
        opwheel.onnx.export(model, inputs, tmp_path / "model.onnx", dynamo=True, **axes)
        opwheel.onnx.verify(model, others, tmp_path / "model.onnx")


def test_script_whose_pointers_may_be_none():
    """As torch_cluster's knn_graph is written. The exporter alone loses the second pointer."""

    class Model(torch.nn.Module):
        def forward(self, points, batch):
            ptr_x: torch.Tensor | None = None
            ptr_y: torch.Tensor | None = None
            clouds = int(batch.max()) + 1
            if clouds > 1:
                ptr_x = torch.bucketize(torch.arange(clouds + 1), batch)
                ptr_y = torch.bucketize(torch.arange(clouds + 1), batch)
            return torch.ops.torch_cluster.knn(points, points, ptr_x, ptr_y, 2, False, 1)

    def inputs(*sizes):
        batch = torch.arange(len(sizes)).repeat_interleave(ints(*sizes))
        return torch.rand(sum(sizes), 3), batch

    model = torchscript.script(Model())
    assert_exports(model, inputs(4, 5), [inputs(7), inputs(3, 6, 4)], False)


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
def test_script_with_cumsum_out_and_a_csr_tensor(reduce):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.reduce, self.weight = reduce, torch.nn.Parameter(torch.tensor(3.0))

        def forward(self, x, degrees, col):
            rowptr = degrees.new_zeros(degrees.size(0) + 1)
            torch.cumsum(degrees, 0, out=rowptr[1:])
            size = [degrees.size(0), x.size(0)]
            matrix = torch.sparse_csr_tensor(rowptr, col, col.float() - 1.5, size)
            return torch.ops.aten._sparse_mm(matrix, x, self.reduce) * self.weight

    inputs = torch.randn(4, 3), ints(2, 0, 1), ints(0, 3, 1)
    others = torch.randn(5, 2), ints(1, 3), ints(4, 0, 1, 2)
    assert_exports(torchscript.script(Model().eval()), inputs, [others], False)


@each_exporter
def test_functions_that_are_written_in_python(dynamo):
    def model(src, index, boxes):
        return (
            ops.scatter_softmax(src, index, 0),
            ops.scatter_log_softmax(src, index, 0),
            ops.scatter_logsumexp(src, index, 0, dim_size=src.size(0)),
            ops.scatter_std(src, index, 0),
            ops.radius_graph(src, 1.5),
            ops.generalized_box_iou(boxes, boxes + 1),
        )

    def inputs(count):
        return *messages(count), torch.rand(count - 2, 4) + torch.tensor([0, 0, 2, 2])

    assert_exports(model, inputs(9), [inputs(17)], dynamo)


class IntoOut(torch.nn.Module):
    def forward(self, src, index):
        ours, plain, whole = src * 2, src * 3, torch.zeros_like(src)
        ops.scatter_sum(src, index, 0, ours)
        torch.ops.torch_scatter.scatter_mul(src, index, 0, plain, None)
        part = whole[1:]
        torch.ops.pyg.scatter_sum(src, index, 0, out=part)
        doubled = part * 2
        ops.scatter_mean(src[:, 0], index, 0, whole[:, 1])
        return (
            ours,
            plain,
            whole,
            doubled,
            torch.ops.torch_scatter.scatter_max(src, index, 0, src - 1, None),
        )


@each_exporter
def test_out_is_written(dynamo):
    assert_exports(Calling(IntoOut()).eval(), messages(), [messages(6)], dynamo)


def test_out_is_written_in_a_script():
    assert_exports(torchscript.script(IntoOut()), messages(), [messages(6)], False)


@each_exporter
def test_errors_name_the_op_and_leave_the_file(dynamo, tmp_path):
    def refusal(function, inputs, **options):
        with pytest.raises(ExportError) as caught:
            opwheel.onnx.export(Calling(function).eval(), inputs, file, dynamo=dynamo, **options)
        assert file.read_text() == "earlier"
        return str(caught.value)

    file = tmp_path / "model.onnx"
    file.write_text("earlier")
    boxes = torch.rand(3, 5)
    assert refusal(lambda x: ops.nms_rotated(x, x[:, 0], 0.5), (boxes,)).startswith(
        "Cannot export opwheel::nms_rotated to ONNX: it has no form in standard operators"
    )
    assert refusal(lambda x, i: ops.scatter_max(x, i, 0), messages(), opset_version=17) == (
        "Cannot export opwheel::scatter_max to ONNX: opset_version must be 18 or higher, but is 17"
    )
    with pytest.raises(ExportError, match="roi_align to ONNX: pooled_height must be a constant"):
        inputs = torch.rand(1, 2, 6, 6), boxes[:, 1:]
        export(lambda x, each: ops.roi_align(x, [each], (x.size(2), 2)), inputs, dynamo)


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.dropout = torch.nn.Linear(3, 2), torch.nn.Dropout()

    def forward(self, src, index, first=None, second=None, scale=2.0):
        pooled = ops.scatter_mean(self.dropout(self.linear(src)), index, 0)
        return {"pooled": pooled * scale + first - 2 * second, "count": [index.max()]}


@each_exporter
def test_verify_takes_keywords_and_nested_results(dynamo, tmp_path):
    model, file = Scaled().eval(), tmp_path / "model.onnx"
    kwargs = dict(second=torch.randn(2), first=torch.randn(2))
    opwheel.onnx.export(model, messages(), f=file, kwargs=kwargs, dynamo=dynamo, verify=True)

    opwheel.onnx.verify(model.train(), messages(), file, kwargs=dict(reversed(kwargs.items())))
    assert model.dropout.training
    with torch.no_grad():
        model.linear.bias += 0.01
    with pytest.raises(ExportError, match="Result 0 of the export is not the model's"):
        opwheel.onnx.verify(model, messages(), file, kwargs=kwargs)
    opwheel.onnx.verify(model, messages(), file, kwargs=kwargs, atol=0.03)


@each_exporter
def test_verify_catches_a_wrong_translation(dynamo, tmp_path):
    class Relu(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.relu())
        symbolic = staticmethod(lambda g, x: g.op("Abs", x))

    arguments = Calling(Relu.apply).eval(), torch.randn(20), tmp_path / "model.onnx"
    opwheel.onnx.export(*arguments, dynamo=dynamo)
    with pytest.raises(ExportError, match="Result 0 of the export is not the model's"):
        opwheel.onnx.export(*arguments, dynamo=dynamo, verify=True)


def test_exported_program_and_a_table_of_the_user_s():
    model = Calling(lambda src, index: ops.scatter_sum(src, index, 0).relu())
    rows = torch.export.Dim("rows")
    program = torch.export.export(model, messages(), dynamic_shapes=(({0: rows}, {0: rows}),))
    table = {
        torch.ops.aten.relu.default: lambda self: onnxscript.opset18.LeakyRelu(self, alpha=0.0)
    }
    result = opwheel.onnx.export(program, custom_translation_table=table)
    assert "LeakyRelu" in Exported(result.model_proto.SerializeToString()).operators
    opwheel.onnx.verify(program, messages(30, 9), result)


def test_plain_export_knows_nothing_afterwards(tmp_path):
    model = Calling(lambda src, index: ops.scatter_sum(src, index, 0)).eval()
    arguments = model, messages(), str(tmp_path / "model.onnx")
    with opwheel.onnx.translations():
        torch.onnx.export(*arguments, dynamo=False)
    assert "ScatterElements" in [node.op_type for node in onnx.load(arguments[2]).graph.node]
    with pytest.raises(Exception, match="opwheel::scatter_sum"):
        torch.onnx.export(*arguments, dynamo=False)


def test_missing_extra():
    message = run_python("import opwheel.onnx", hidden=["onnxruntime"]).stderr
    assert "opwheel.onnx needs onnxruntime" in message
    assert f"{sys.executable} -m pip install onnx onnxruntime onnxscript" in message


def test_the_runtime_reports_nothing_of_a_model(monkeypatch, tmp_path):
    seen, open_session = [], onnxruntime.InferenceSession

    def opening(*given, **named):
        seen.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
        return open_session(*given, **named)

    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setattr(onnxruntime, "disable_telemetry_events", lambda: seen.append("off"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", opening)
    opwheel.onnx.export(
        Calling(torch.relu).eval(), torch.ones(2), tmp_path / "a.onnx", dynamo=False
    )
    assert seen == ["off", "1"]


def test_the_manual_s_code(tmp_path):
    (tmp_path / "all.py").write_text("\n".join(blocks_of("onnx.md").values()))
    output_of(run(sys.executable, "all.py", cwd=tmp_path))
    for name in "model", "plain", "older":
        assert (
            "TopK" in Exported(onnx.load(tmp_path / f"{name}.onnx").SerializeToString()).operators
        )


@pytest.mark.completeness
def test_the_manual_lists_each_op_that_has_no_lowering():
    listed = (ROOT / "docs/onnx.md").read_text().partition("These have none")[2].split("\n\n")[0]
    for op in BY_NAME:
        name = op.rpartition("_")[0] if op.startswith("generalized") else op
        assert (f"`{name}`" in listed) == (op[0] != "_" and f"opwheel::{op}" not in LOWERINGS), op


def test_numbers_that_are_computed_from_sizes():
    def model(x):
        count = x.size(0)
        return ops.fps(x, ptr=[0, count], random_start=False), ops.radius_graph(x, 4 / count)

    assert_exports(model, [torch.rand(8, 3)], [[torch.rand(14, 3)]], False)
    for function in model, lambda x: ops.fps(x, ratio=4 / x.size(0)):
        with pytest.raises(ExportError, match="a float argument is computed from a size"):
            export(function, [torch.rand(8, 3)], True)


@each_exporter
def test_one_tensor_given_twice(dynamo):
    points, others = torch.rand(6, 3), [(torch.rand(9, 3), torch.rand(4, 3))]
    assert_exports(lambda x, y: ops.knn(x, y, 2), (points, points), others, dynamo)


def test_scripted_functions_that_ask_about_their_arguments():
    class Model(torch.nn.Module):
        def forward(self, x, value, row, col, image, boxes):
            clipped = ops.clip_boxes_to_image(boxes[boxes[:, 1] > 99][:, 1:], (5, 6))
            largest = ops.spmm(ops.ind2ptr(row, x.size(0)), col, value, x, "max")
            pooled = ops.roi_align(image, boxes, 2), ops.roi_pool(image, boxes, (2, 3))
            return largest, pooled, clipped, ops.box_area(boxes[:, 1:])

    assert_exports(torchscript.script(Model()), graph_inputs(9, 30), [graph_inputs(14, 25)], False)


@each_exporter
def test_an_op_is_named_though_the_exporter_fails_before_it(dynamo):
    with pytest.raises(ExportError, match="Cannot export opwheel::graclus to ONNX: it has no form"):
        export(
            lambda row, col: ops.graclus_cluster(row, col, None, 3),
            (ints(0, 1), ints(1, 2)),
            dynamo,
        )
    with pytest.raises(ExportError, match="opset_version is 300, but ONNX ends at"):
        export(torch.relu, [torch.ones(2)], dynamo, opset_version=300)


@each_exporter
def test_verify_takes_a_dict_of_keywords_and_an_unused_argument(dynamo, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, unused, first, second):
            return first - 2 * second

    args = torch.ones(5), dict(second=torch.randn(2), first=torch.randn(2))
    options = dict(dynamo=dynamo, input_names=["a", "b", "c"], verify=True)
    opwheel.onnx.export(Model().eval(), args, tmp_path / "model.onnx", **options)
    assert "c" in [each.name for each in onnx.load(tmp_path / "model.onnx").graph.input]


def test_verify_tells_small_values_apart_and_mentions_chance(tmp_path):
    x, file = torch.rand(20_000), tmp_path / "model.onnx"
    opwheel.onnx.export(Calling(lambda x: (-x).softmax(0)), x, file, dynamo=False)
    with pytest.raises(ExportError, match="Result 0"):
        opwheel.onnx.verify(Calling(lambda x: x.softmax(0)), x, file)
    with pytest.raises(ExportError, match="The model draws random numbers"):
        opwheel.onnx.export(Calling(torch.rand_like), x, file, dynamo=False, verify=True)


@each_exporter
def test_products_with_biases(dynamo):
    weight, bias = torch.randn(3, 4, 5), torch.randn(3, 5)

    def model(x, ptr):
        (whole,) = ops.grouped_matmul([x], [weight[0]], [bias[0]])
        return whole, ops.segment_matmul(x, ptr[:4], weight, bias)

    others = [(torch.randn(9, 4), torch.tensor([1, 1, 5, 8, 0, 0]))]
    assert_exports(model, (torch.randn(6, 4), torch.tensor([0, 2, 3, 6, 0])), others, dynamo)


def test_a_linear_layer_by_type_as_pytorch_geometric_traces_it():
    weight = torch.randn(3, 4, 5)

    def model(x, types):
        types, order = ops.index_sort(types)
        return ops.segment_matmul(
            x[order], torch._convert_indices_from_coo_to_csr(types, 3), weight
        )

    example, other = ((torch.randn(n, 4), torch.randint(3, (n,))) for n in (6, 11))
    assert_exports(model, example, [other], False)
