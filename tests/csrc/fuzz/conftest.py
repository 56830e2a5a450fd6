import faulthandler
import sys

import pytest

# Far past what any round takes, even on a busy machine.
HANG_SECONDS = 300


@pytest.fixture
def seeds(request):
    """Those of `--seeds`. A round that hangs ends the process, with a trace."""
    first, _, end = request.config.option.seeds.partition(":")

    def watched():
        for seed in range(int(first), int(end)):
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=sys.__stderr__)
            yield seed

    yield watched()
    faulthandler.cancel_dump_traceback_later()
