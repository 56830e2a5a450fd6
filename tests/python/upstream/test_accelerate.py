"""opwheel.accelerate() on the installed torchvision, each time in a process of its own."""

import json
import textwrap

from support.processes import output_of, run_python

# `work` runs before and after, and the profiler shows whose kernels it reached.
COMPARE = """
def observed():
    torch.manual_seed(0)
    with torch.autograd.profiler.profile() as profile:
        results = work()
    names = {event.name for event in profile.function_events}
    return results, sorted(name[9:] for name in names if name.startswith("opwheel::"))

before, reached_before = observed()
with warnings.catch_warnings():
    warnings.simplefilter("error")
    opwheel.accelerate()
    opwheel.accelerate()
gc.collect()
after, reached = observed()
assert reached_before == []
torch.testing.assert_close(after, before)
assert "torchvision::_roi_align_backward" in opwheel.accelerated()
print(json.dumps(reached))
"""


def ops_reached_by(work):
    imports = "import gc, json, warnings, torch, torchvision, opwheel\n"
    result = run_python(imports + textwrap.dedent(work) + COMPARE, hidden=[])
    reached = set(json.loads(output_of(result)))
    assert "Overriding" not in result.stderr
    return reached


def test_every_op_forward_and_backward():
    reached = ops_reached_by(
        """
        from torchvision import ops
        def work():
            def leaf(*shape):
                return torch.randn(shape, dtype=torch.float64, requires_grad=True)
            image, offset, mask = leaf(2, 12, 20, 21), leaf(2, 12, 10, 23), leaf(2, 6, 10, 23)
            weight, bias = leaf(4, 6, 3, 2), leaf(4)
            boxes = [torch.tensor([[1.0, 2, 20, 30], [5, 3, 17, 11]]).double()] * 2
            results = [
                pool(image, boxes, (2, 3), 0.5)
                for pool in (ops.roi_align, ops.roi_pool, ops.ps_roi_align, ops.ps_roi_pool)
            ]
            for scale in mask, None:
                results.append(
                    ops.deform_conv2d(image, offset, weight, bias, (2, 1), (1, 2), (1, 2), scale)
                )
            loss = sum((each * torch.randn_like(each)).sum() for each in results)
            results += torch.autograd.grad(loss, [image, offset, mask, weight, bias])
            with torch.autocast("cpu", dtype=torch.bfloat16):
                ones = torch.ones(2, 3, 20, 21, dtype=torch.bfloat16)
                results.append(ops.roi_align(ones, [each.float() for each in boxes], 2, 0.5))
            if hasattr(torch.ops.torchvision, "box_iou_rotated"):
                turned = torch.rand(9, 5).double() * 50 + 1
                results.append(ops.box_iou(turned, turned, "cxcywhr"))
            return *results, ops.nms(boxes[0], bias[:2], 0.1)
        """
    )
    poolings = {"roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool", "deform_conv2d"}
    backwards = {f"_{name}_backward" for name in (*poolings, "deform_conv2d_weight")}
    assert reached - {"box_iou_rotated"} == {"nms", *poolings, *backwards}


def test_mask_rcnn_detects_and_trains_alike():
    """In float64, so that rounding changes no choice among the random weights' near ties."""
    reached = ops_reached_by(
        """
        def work():
            model = torchvision.models.detection.maskrcnn_resnet50_fpn(
                weights=None, weights_backbone=None, num_classes=3, min_size=96, max_size=128,
                rpn_post_nms_top_n_test=30, box_batch_size_per_image=16, box_detections_per_img=5,
            ).double()
            images = [torch.rand(3, 96, 128).double()]
            target = dict(
                boxes=torch.tensor([[10.0, 20, 70, 90], [60, 5, 120, 50]]).double(),
                labels=torch.tensor([1, 2]),
                masks=(torch.rand(2, 96, 128) < 0.5).byte(),
            )
            losses = model(images, [target])
            sum(losses.values()).backward()
            with torch.no_grad():
                (found,) = model.eval()(images)
            assert len(found["masks"]) == 5
            assert model.backbone.body.conv1.weight.grad.count_nonzero() > 0
            return losses, found, [each.grad for each in model.backbone.parameters()]
        """
    )
    assert reached == {"nms", "roi_align", "_roi_align_backward", "paste_masks"}


def test_masks_are_pasted_alike_and_scripts_stay_torchvision_s():
    reached = ops_reached_by(
        """
        from torchvision.models.detection.roi_heads import paste_masks_in_image as paste
        from torchvision.models.detection import roi_heads
        from torch.jit._script import script
        from unittest import mock
        def work():
            results = []
            for dtype in torch.float32, torch.float64:
                for shape, padding in ((28, 28), 1), ((5, 9), 0), ((14, 3), 2):
                    corner = torch.rand(60, 2, dtype=dtype) * 60
                    boxes = corner.repeat(1, 2) + torch.rand(60, 4) * torch.tensor([-9, -9, 30, 30])
                    masks = torch.rand(60, 1, *shape, dtype=dtype, requires_grad=True)
                    pasted = paste(masks, boxes, img_shape=(70, 81), padding=padding)
                    boxes.zero_()
                    grad = torch.rand_like(pasted) / 50
                    results += [pasted, *torch.autograd.grad(pasted, masks, grad)]
            assert "opwheel::" not in str(script(paste).inlined_graph)
            masks, boxes = torch.rand(2, 1, 4, 4), torch.tensor([[1.0, 1, 5, 6]] * 2)
            # Our op would refuse these, or give other results.
            for other in masks.repeat(2, 1, 1, 1), masks.repeat(1, 2, 1, 1), masks.bfloat16():
                results.append(paste(other, boxes, (8, 8)))
            results.append(paste(masks.round().log(), boxes, (8, 8)).nan_to_num(1))
            with mock.patch.object(roi_heads, "expand_boxes", lambda boxes, scale: boxes + 1):
                results.append(paste(masks, boxes, (8, 8)))
            return results, paste(masks[:0].requires_grad_(), boxes[:0], [8, 8]).numpy().shape
        """
    )
    assert reached == {"paste_masks", "_paste_masks_backward"}


def test_bad_input_becomes_an_error():
    code = """
        import torch, opwheel
        opwheel.accelerate()
        import torchvision
        try:
            torchvision.ops.roi_align(torch.ones(1, 1, 4, 4), torch.tensor([[3.0, 0, 0, 2, 2]]), 2)
        except RuntimeError as error:
            print(error)
        """
    assert "rois[0] has the batch index 3" in output_of(run_python(code, hidden=[]))
