"""What the TorchScript exporter alone would get wrong."""

import os

import pytest
import torch
from torch import Tensor

import opwheel.onnx
from opwheel import ops
from opwheel.onnx import ExportError
from support import torchscript
from support.exporting import assert_exports, export
from support.growing_inputs import boxes
from support.old_calls import OLD_CALLS, save_old_call


def messages(count=4):
    return torch.randn(count, 2), torch.randint(3, (count,))


def out_through_earlier_views(src: Tensor, index: Tensor):
    out = torch.zeros(3, 2)
    row, flat, (left, right) = out[0], out.view(-1), out.t().unbind(0)
    before = row + 1
    ops.scatter_sum(src, index, 0, out)
    return before, row, flat, left, right * 2


def out_in_a_slice_of_a_slice(src: Tensor, index: Tensor):
    whole = torch.ones(5, 2)
    part, column = whole[1:], whole[:, 1]
    torch.ops.torch_scatter.scatter_max(src, index, 0, part[:3], None)
    return whole, part, column


def torch_s_own_writes(src: Tensor, index: Tensor):
    whole = ops.scatter_sum(src, index, 0, dim_size=3)
    left, right, alike = whole[:, 0], whole[:, 1], whole.view(-1)
    left.add_(1)
    whole[1:, 1] *= 2
    whole.relu_()
    return whole, left, right, alike


def out_that_is_transposed(src: Tensor, index: Tensor):
    whole = torch.zeros(2, 3)
    ops.scatter_sum(src, index, 0, whole.t())
    return whole


def write_to_a_view_that_alone_is_read(src: Tensor, index: Tensor):
    return ops.scatter_sum(src, index, 0, dim_size=3).view(-1).relu_()[1:] * 2


def write_in_a_loop(src: Tensor, index: Tensor):
    out, total = torch.zeros(3, 2), torch.zeros(2)
    row = out[0]
    for _ in range(src.size(0)):
        total = total + row
        out.add_(ops.scatter_sum(src, index, 0, dim_size=3))
    return total, row


@pytest.mark.parametrize("scripted", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        out_through_earlier_views,
        out_in_a_slice_of_a_slice,
        torch_s_own_writes,
        out_that_is_transposed,
        write_to_a_view_that_alone_is_read,
        write_in_a_loop,
    ],
)
def test_a_write_reaches_every_view(model, scripted):
    model = torchscript.script(model) if scripted else model
    assert_exports(model, messages(), [messages()], False)


def test_a_write_to_a_view_alone_costs_nothing_more():
    exported = export(write_to_a_view_that_alone_is_read, messages(), False)
    assert exported.operators.count("ScatterElements") == export(
        lambda src, index: ops.scatter_sum(src, index, 0, dim_size=3), messages(), False
    ).operators.count("ScatterElements")


def views_or_copies(src: Tensor, index: Tensor):
    whole = ops.scatter_sum(src, index, 0, dim_size=3)
    views = whole.reshape(-1), whole.contiguous(), whole.float()
    copies = whole.t().reshape(-1), whole.t().contiguous(), whole.double()
    whole.add_(1)
    return views, copies


def test_a_trace_tells_a_view_from_a_copy_and_a_script_does_not():
    assert_exports(views_or_copies, messages(), [messages()], False)
    with pytest.raises(ExportError, match=r"aten::add_ .* knows if aten::reshape has copied"):
        export(torchscript.script(views_or_copies), messages(), False)


def write_to_an_item(x: Tensor):
    item = x * 2
    items = [item, x]
    item.add_(1)
    return torch.cat(items), item


def test_a_write_to_what_a_list_holds():
    assert_exports(write_to_an_item, [torch.rand(3)], [], False)
    with pytest.raises(ExportError, match="a tensor that a list holds"):
        export(torchscript.script(write_to_an_item), [torch.rand(3)], False)


def one_set_twice(boxes: Tensor):
    return ops.generalized_box_iou(boxes, boxes)


def test_a_branch_that_gives_one_tensor_twice():
    assert_exports(torchscript.script(one_set_twice), [boxes(3)], [[boxes(5)]], False)


def growing_rows(x: Tensor):
    for _ in range(3):
        x = torch.cat([x, x.sum(0, keepdim=True) / x.size(0)])
    return x * x.size(0)


def halving_rows(x: Tensor):
    while x.size(0) > 2:
        x = ops.scatter_sum(x, torch.arange(x.size(0)) // 2, 0)
    return x


@pytest.mark.parametrize("model", [growing_rows, halving_rows])
def test_a_loop_whose_tensors_change_size(model):
    inputs, others = [torch.rand(16, 2)], [[torch.rand(16, 2)]]
    assert_exports(torchscript.script(model), inputs, others, False, fixed=True)


def changes_a_list(src: Tensor, index: Tensor):
    sizes = list(src.size())
    sizes[0] = int(index.max()) + 1
    return torch.zeros(sizes).scatter_add_(0, index.unsqueeze(1).expand(src.size()), src)


def test_a_script_that_changes_a_list():
    others = [(torch.randn(3, 2), torch.tensor([7, 0, 7]))]
    assert_exports(torchscript.script(changes_a_list), messages(), others, False)


def deletes_from_a_list(x: Tensor):
    sizes = list(x.size())
    del sizes[0]
    return torch.zeros(sizes) + x


def test_a_graph_that_would_not_load_leaves_no_file(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_text("before")
    with pytest.raises(ExportError, match="made an invalid graph"):
        opwheel.onnx.export(torchscript.script(deletes_from_a_list), (torch.rand(3, 2),), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "before")


def test_an_export_writes_into_the_file_that_is_there(tmp_path):
    path, link = tmp_path / "model.onnx", tmp_path / "link.onnx"
    path.write_text("before")
    os.link(path, link)
    opwheel.onnx.export(torch.nn.ReLU(), (torch.rand(3),), path, dynamo=False)
    opwheel.onnx.verify(torch.nn.ReLU(), (torch.randn(3),), link)


@pytest.mark.parametrize("name", OLD_CALLS)
def test_old_upstream_calls(name, tmp_path):
    _, inputs_for, expected = OLD_CALLS[name]
    exported = export(
        opwheel.load_model(save_old_call(name, tmp_path / "a.pt")), inputs_for(4), False
    )
    inputs = inputs_for(6)
    torch.testing.assert_close(exported(*inputs), [expected(*inputs)], rtol=1e-4, atol=1e-4)
