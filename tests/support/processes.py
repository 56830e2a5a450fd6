"""For what can happen only once in a process, or could end it."""

import os
import subprocess
import sys
import textwrap

UPSTREAM_PACKAGES = [
    "pyg_lib",
    "torch_cluster",
    "torch_scatter",
    "torch_sparse",
    "torch_spline_conv",
    "torchvision",
]
# These need other torches than those, and so have environments of their own.
ALL_UPSTREAM = sorted(["detectron2", "torchaudio", "torchtext", *UPSTREAM_PACKAGES])


def environment_with(variables):
    """A variable that is None is unset."""
    merged = {**os.environ, **variables}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run(*command, cwd=None, **variables):
    return subprocess.run(
        [str(part) for part in command],
        env=environment_with(variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=1800,
    )


def output_of(result):
    assert result.returncode == 0, f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result.stdout.strip()


def failure_of(result):
    """What a command said as it refused."""
    assert result.returncode == 1, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result.stdout + result.stderr


def run_python(code, hidden=ALL_UPSTREAM, **variables):
    hide = f"import sys; sys.modules.update(dict.fromkeys({hidden!r}))\n"
    return run(sys.executable, "-c", hide + textwrap.dedent(code), **variables)


def run_opwheel(*arguments, **variables):
    return run(sys.executable, "-m", "opwheel", *arguments, **variables)
