"""The pytest plugin of a worker: it takes tests from the journal while its device works."""

from __future__ import annotations

import faulthandler
import json
import os
import time
from pathlib import Path

import pytest
import torch

from .journal import FAILED, WAITING, Journal

_ORDER = json.loads(os.environ["CHECK_ON_GPU"])
# pytest captures the stream itself.
_LOG = os.dup(2)
_failed: set[str] = set()


def _fail(test: str, reason: str) -> None:
    """At once, since the process may not live to give a summary."""
    _failed.add(test)
    os.write(_LOG, f"\nFAILED {test}\n{reason}\n".encode())


def pytest_runtest_logreport(report: pytest.TestReport | pytest.CollectReport) -> None:
    if report.failed or (report.skipped and not hasattr(report, "wasxfail")):
        _fail(report.nodeid, report.longreprtext)


pytest_collectreport = pytest_runtest_logreport


def _device_works(test: str, device: str) -> bool:
    """After an illegal address, every CUDA call of the process fails."""
    try:
        torch.zeros(1, device=device).cpu()
    except RuntimeError as error:
        _fail(test, f"It left the device unusable: {error}")
        return False
    return True


def pytest_runtestloop(session: pytest.Session) -> bool:
    journal, run = Journal(Path(_ORDER["journal"])), _ORDER["run"]
    for file in _failed:
        journal.record(run, file, FAILED)
    journal.enter(run, (item.nodeid for item in session.items))
    until = min(_ORDER["until"], time.time() + _ORDER["stint"])
    waiting = set(journal.tests(run, WAITING))
    for item in (item for item in session.items if item.nodeid in waiting):
        if time.time() > until:
            break
        if not journal.claim(run, item.nodeid, _ORDER["worker"]):
            continue
        # No signal gets through to Python while a kernel hangs.
        faulthandler.dump_traceback_later(_ORDER["patience"], exit=True, file=_LOG)
        started = time.time()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        works = _device_works(item.nodeid, session.config.getoption("device", None) or "cpu")
        faulthandler.cancel_dump_traceback_later()
        state = FAILED if item.nodeid in _failed else _ORDER["success"]
        journal.record(run, item.nodeid, state, time.time() - started)
        if not works:
            break
    # The journal has them, and a sanitizer judges only a program that succeeds.
    session.testsfailed = 0
    return True
