"""Usage: run_nvcc.py REPORT COMMAND...

Runs nvcc, and turns what `ptxas -v` says from the screen to the file REPORT, for check_spills.py.
"""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

_FROM_PTXAS = re.compile(r"^(?:ptxas info|\s+\d+ bytes stack frame).*\n?", re.MULTILINE)


def main() -> int:
    report, command = Path(sys.argv[1]), sys.argv[2:]
    report.parent.mkdir(parents=True, exist_ok=True)
    nvcc = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    report.write_text("".join(_FROM_PTXAS.findall(nvcc.stdout)))
    sys.stderr.write(_FROM_PTXAS.sub("", nvcc.stdout))
    return nvcc.returncode


if __name__ == "__main__":
    sys.exit(main())
