"""The cpu flavor, given a CUDA tensor. The emulator's device library can make one without a GPU."""

import pytest
import torch

import opwheel
from opwheel._library.catalog import installed_libraries
from support.processes import output_of, run_python


@pytest.mark.parametrize("binding", ["stable", "pinned"])
def test_the_error_names_the_extra_for_this_torch(binding):
    assert torch.version.cuda.startswith("12.")
    library = next(each.path for each in installed_libraries() if each.binding == binding)
    device_library = opwheel.library_path().with_name("libemulator_device.so")
    code = f"""
        import torch
        from opwheel import ops
        torch.ops.load_library({str(device_library)!r})
        boxes, scores = map(torch.ops.emulator.claim_cuda, [torch.ones(2, 4), torch.ones(2)])
        try:
            ops.nms(boxes, scores, 0.5)
        except RuntimeError as error:
            print(error)
    """
    assert output_of(run_python(code, OPWHEEL_LIBRARY=library, LD_PRELOAD=None)) == (
        "opwheel::nms: boxes is on cuda, but this library has CPU kernels only. "
        "Install the extra opwheel[cu128] for CUDA 12. "
        "In Java and .NET, add the package of that flavor"
    )
