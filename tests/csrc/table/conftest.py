"""These need --confcutdir, and OPWHEEL_LIBRARY to name a library that this folder builds."""

import sys

import torch

import opwheel
from opwheel._torch.fakes.shapes import contiguous_like, fake
from support.narrowing import pytest_sessionfinish  # noqa: F401
from support.no_skips import pytest_runtest_makereport  # noqa: F401
from support.processes import UPSTREAM_PACKAGES


@fake("probe_twice")
def twice(src):
    return contiguous_like(src), contiguous_like(src)


@fake("probe_scale", "_probe_scale_backward", "probe_echo", "probe_draw")
def on_meta_alone(*_):
    raise NotImplementedError


sys.modules.update(dict.fromkeys(UPSTREAM_PACKAGES))
opwheel.load()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"torch {torch.__version__}, {opwheel.library_path().name}")
