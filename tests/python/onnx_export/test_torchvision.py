"""The real torchvision, whose own translations must give way to ours and then return."""

import os

from support.processes import output_of, run_python

OWN_OPS = """
import io, onnx, opwheel.onnx, torch, torchvision

class Model(torch.nn.Module):
    def forward(self, image, boxes):
        kept = boxes[torchvision.ops.nms(boxes, boxes[:, 0], 0.3)]
        return torchvision.ops.roi_align(image, [kept], 2, aligned=True)

def inputs(count):
    return torch.rand(1, 2, 9, 9), torch.rand(count, 4) * 4 + torch.tensor([0, 0, 4, 4])

def has_our_ranking(file):
    return "IsNaN" in [node.op_type for node in onnx.load(file).graph.node]

older = dict(dynamo=False, input_names=["image", "boxes"], dynamic_axes={"boxes": [0]})
newer = dict(dynamic_shapes=(None, {0: "count"}), verbose=False)
for options in older, newer:
    opwheel.onnx.export(Model().eval(), inputs(5), "ours.onnx", **options)
    opwheel.onnx.verify(Model(), inputs(60), "ours.onnx")
    print(has_our_ranking("ours.onnx"))
torch.onnx.export(Model(), inputs(5), "theirs.onnx", **older)
print(has_our_ranking("theirs.onnx"))
"""

DETECTOR = """
import opwheel.onnx, torch
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import MultiScaleRoIAlign

torch.manual_seed(0)
backbone = torch.nn.Conv2d(3, 4, 8, 8)
backbone.out_channels = 4
model = MaskRCNN(
    backbone, 3, min_size=96, max_size=128, rpn_post_nms_top_n_test=30, box_detections_per_img=6,
    rpn_anchor_generator=AnchorGenerator(((16, 32),), ((1.0,),)),
    box_roi_pool=MultiScaleRoIAlign(["0"], 3, 2), mask_roi_pool=MultiScaleRoIAlign(["0"], 4, 2),
).eval()
options = dict(dynamo=False, input_names=["image"], dynamic_axes={"image": [1, 2]})
opwheel.onnx.export(model, ([torch.rand(3, 96, 128)],), "detector.onnx", verify=True, **options)
other = [torch.rand(3, 96, 112)]
opwheel.onnx.verify(model, (other,), "detector.onnx")
print(len(model(other)[0]["masks"]))
"""


def printed_by(code, folder):
    return output_of(run_python(f"import os; os.chdir({os.fspath(folder)!r})\n{code}", hidden=[]))


def test_its_ops(tmp_path):
    assert printed_by(OWN_OPS, tmp_path).split() == ["True", "True", "False"]


def test_mask_rcnn(tmp_path):
    assert printed_by(DETECTOR, tmp_path) == "6"
