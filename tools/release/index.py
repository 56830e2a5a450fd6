"""Gets a published wheel back as a user's pip would, and only if it is the one that was built."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from opwheel._base.errors import OpwheelError
from opwheel._version import __version__

from .matrix import Job

_PAUSE_SECONDS = 20


def fetch(job: Job, index: str, checksums: dict[str, str], folder: Path, patience: float) -> None:
    if job.wheel not in checksums:
        raise OpwheelError(f"{job.wheel} has no checksum")
    # Isolated, so that no setting of this machine names another source.
    pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "download"]
    pip += ["--no-cache-dir", "--no-deps", "--only-binary=:all:", "--index-url", index]
    pip += ["--platform", job.platform_row["wheel_tag"], "--dest", str(folder)]
    with tempfile.TemporaryDirectory() as temporary:
        requirements = Path(temporary, "requirements.txt")
        requirements.write_text(
            f"{job.flavor_row['distribution']}=={__version__} --hash=sha256:{checksums[job.wheel]}"
        )
        # An index lists a new file only after some minutes.
        deadline = time.monotonic() + patience
        while subprocess.run([*pip, "--requirement", str(requirements)]).returncode != 0:
            left = deadline - time.monotonic()
            if left <= 0:
                raise OpwheelError(f"{index} does not serve {job.wheel} as it was built")
            time.sleep(min(left, _PAUSE_SECONDS))
