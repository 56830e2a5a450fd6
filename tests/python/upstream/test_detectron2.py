"""Our names against detectron2's kernels, and both in one process. Needs --oracle."""

import itertools

import pytest
import torch

from contract.box_cases import rotated
from contract.roi_cases import pooling
from contract.rotated_roi_cases import turned
from support.processes import output_of, run_python

OURS = torch.ops.detectron2


def assert_as_upstream(ask_oracle, calls, **tolerances):
    """Release 0.6 has all four in its native module, and registers one."""
    answers = ask_oracle([(f"detectron2._C.{op}", list(x)) for op, *x in calls], ["detectron2"])
    for (op, *arguments), (expected, _) in zip(calls, answers):
        torch.testing.assert_close(getattr(OURS, op)(*arguments), expected, **tolerances)


def test_roi_align_rotated(ask_oracle):
    calls = []
    for ratio, degrees, channels in itertools.product([0, 1, 3], [None, 0, 90, -180], [1, 21]):
        sample = turned(pooling(torch.float64, (2, channels, 9, 14), 30, (3, 2), ratio), degrees)
        input, *settings = sample.values()
        grad = torch.randn(30, channels, 3, 2, dtype=torch.float64)
        calls.append(("roi_align_rotated_forward", input, *settings))
        calls.append(("roi_align_rotated_backward", grad, *settings[:-1], *input.shape, ratio))
    # In float32, 2.1 / 3 gives one sample and 3 * (1 + 2^-23) / 3 two.
    rois = torch.tensor([[0, 4, 4, side, side, 20] for side in (0, 2.1, 3, 3 + 2**-22, 6.0)])
    calls.append(("roi_align_rotated_forward", torch.rand(1, 2, 9, 9), rois, 1.0, 3, 3, 0))
    assert_as_upstream(ask_oracle, calls)


def test_ious_and_nms(ask_oracle):
    calls = []
    for extent in 5, 30, 90:
        boxes = rotated(torch.float32, torch.rand(100) * 720 - 360, extent)
        calls.append(("box_iou_rotated", *boxes.chunk(2)))
        calls += [("nms_rotated", boxes, torch.rand(100), each) for each in (0.0, 0.3, 0.7)]
    halves = torch.tensor([[0.0, 0, 3, 1, 0], [1, 0, 3, 1, 0]])
    calls.append(("nms_rotated", halves, torch.tensor([2.0, 1]), 0.5))
    assert_as_upstream(ask_oracle, calls)


@pytest.mark.parametrize("first", ["pass", "import detectron2", "import detectron2.layers"])
def test_its_layers_work_in_any_order_of_imports(first):
    code = f"""
        import torch, opwheel
        {first}
        opwheel.load()
        from detectron2.layers import ROIAlignRotated, nms_rotated
        image, rois = torch.rand(1, 2, 9, 9), torch.tensor([[0.0, 4, 4, 5, 3, 20]] * 2)
        theirs = ROIAlignRotated((2, 2), 1.0, 2)(image, rois)
        ours = torch.ops.detectron2.roi_align_rotated_forward(image, rois, 1.0, 2, 2, 2)
        torch.testing.assert_close(ours, theirs)
        print(nms_rotated(rois[:, 1:].contiguous(), torch.tensor([1.0, 2]), 0.5).tolist())
        print("opwheel" in torch._C._dispatch_dump("detectron2::nms_rotated").splitlines()[2])
        """
    assert output_of(run_python(code, hidden=[])).split() == ["[1]", "False"]
