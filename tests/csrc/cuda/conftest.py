import pytest


@pytest.fixture
def device(request):
    """For tests that put tensors there themselves."""
    assert request.config.option.device, "these tests need --device"
    return request.config.option.device
