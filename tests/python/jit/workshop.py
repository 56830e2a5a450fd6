"""A folder of sources, a cache, and a compiler that logs its calls and can be held up."""

import ctypes
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from support.processes import environment_with, output_of, run_opwheel

SOURCES = Path(__file__).with_name("sources")
# Besides a space and accents, what the shell, ninja and make each read as special.
AWKWARD = "déjà vu $1 #2, it's: (ß)"

COMPILER = """#!/bin/sh
folder=$(dirname "$0")
echo "$*" >>"$folder/calls"
{real} "$@" || exit
case " $* " in *" guard.o "*) ;; *" -c "*)
  touch "$folder/compiled"
  while [ -e "$folder/hold" ]; do sleep 0.05; done
esac
"""

# It needs no torch header, and so builds in a moment.
ANSWER = 'extern "C" int answer() { return %s; }\n'


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def answer_of(library):
    return ctypes.CDLL(str(library)).answer()


class Workshop:
    def __init__(self, root):
        self.root = root / AWKWARD
        self.cache, self.tools = self.root / "cache", self.root / "tools"
        self.compiler = self.write(
            "tools/cxx", COMPILER.format(real=shlex.quote(shutil.which("c++")))
        )
        self.compiler.chmod(0o755)
        self.hold = self.tools / "hold"
        self.variables = dict(OPWHEEL_CACHE=self.cache, CXX=self.compiler)
        self._started = []

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def calls(self):
        log = self.tools / "calls"
        return log.read_text().splitlines() if log.exists() else []

    def compiles(self):
        return sum(" -c " in call and not call.endswith(" guard.o") for call in self.calls())

    def leftovers(self):
        return list(self.cache.rglob("partial-*"))

    def try_build(self, *arguments, **variables):
        return run_opwheel("build", *arguments, **{"cwd": self.root, **self.variables, **variables})

    def build(self, *arguments, **variables):
        return Path(output_of(self.try_build(*arguments, **variables)))

    def start(self, code, **variables):
        """A Python that leads a process group, and whose standard error is `.said()`."""
        log = self.root / f"said-{len(self._started)}"
        with log.open("w") as file:
            process = subprocess.Popen(
                [sys.executable, "-c", code],
                cwd=self.root,
                env=environment_with({**self.variables, **variables}),
                stdout=subprocess.PIPE,
                stderr=file,
                text=True,
                start_new_session=True,
            )
        process.said = log.read_text
        self._started.append(process)
        return process

    def start_held(self, code, **variables):
        """Gives the process once it has compiled, and holds it there."""
        self.hold.touch()
        process = self.start(code, **variables)
        wait_until(lambda: (self.tools / "compiled").exists() or process.poll() is not None)
        assert process.poll() is None, process.said()
        return process

    def close(self):
        self.hold.unlink(missing_ok=True)
        for process in self._started:
            if process.poll() is None:
                os.killpg(process.pid, 9)
            process.wait()
            process.stdout.close()


def printed_by(process):
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == 0, process.said()
    return printed.strip()
