"""A target has several steps, and one's own -k may match in only some of them."""

import os

import pytest


def pytest_sessionfinish(session, exitstatus):
    narrowed = session.config.option.keyword and not os.environ.get("CI")
    if narrowed and exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        session.exitstatus = pytest.ExitCode.OK
