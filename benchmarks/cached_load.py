"""Times the load of an extension that is already built, against torch's own loader."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = """#include <torch/extension.h>
TORCH_LIBRARY(timed, m) { m.def("twice", [](const at::Tensor& x) { return 2 * x; }); }
"""
LOADERS = {
    "opwheel": "import opwheel; opwheel.load_extension('timed', ['timed.cpp']).twice",
    "torch": "from torch.utils.cpp_extension import load; "
    "load('timed', ['timed.cpp'], is_python_module=False); torch.ops.timed.twice",
}
TIMED = "import time, torch; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
ROUNDS = 9


def seconds(code: str, folder: str) -> float:
    """In a new process, from when torch has been imported."""
    # torch looks for ninja on PATH alone.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    caches = {"OPWHEEL_CACHE": f"{folder}/opwheel-cache", "TORCH_EXTENSIONS_DIR": f"{folder}/cache"}
    command = [sys.executable, "-c", TIMED.format(code)]
    environment = {**os.environ, **caches, "PATH": path}
    return float(subprocess.check_output(command, cwd=folder, env=environment))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "timed.cpp").write_text(SOURCE)
        first = [seconds(code, folder) for code in LOADERS.values()]
        rounds = [[seconds(code, folder) for code in LOADERS.values()] for _ in range(ROUNDS)]
    cached = [statistics.median(each) for each in zip(*rounds)]
    print("| Load | opwheel | torch.utils.cpp_extension | Times faster |\n|---|--:|--:|--:|")
    for name, (ours, theirs) in ("First", first), ("Cached", cached):
        print(f"| {name} | {ours:.3g} s | {theirs:.3g} s | {theirs / ours:.1f}x |")


if __name__ == "__main__":
    main()
