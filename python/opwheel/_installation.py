"""What the installer recorded about this copy of opwheel."""

from __future__ import annotations

import json
import shlex
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname


def _distribution() -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name="opwheel")), None)


def recorded_file(path: Path) -> metadata.PackagePath | None:
    """The entry for `path` in the wheel's RECORD, with its size and hash."""
    distribution = _distribution()
    for file in (distribution and distribution.files) or []:
        if file.name == path.name and Path(file.locate()).resolve() == path.resolve():
            return file
    return None


def _origin() -> str | None:
    """The folder, wheel or repository that pip installed from, if it is still there."""
    distribution = _distribution()
    direct = json.loads((distribution and distribution.read_text("direct_url.json")) or "{}")
    if "vcs_info" in direct:
        return f"{direct['vcs_info']['vcs']}+{direct['url']}@{direct['vcs_info']['commit_id']}"
    url = urlparse(direct.get("url", ""))
    if url.scheme != "file":
        return direct.get("url")
    path = url2pathname(url.path)
    return path if Path(path).exists() else None


def reinstall_command(rebuild: bool) -> str:
    """The command that installs opwheel anew; with `rebuild`, from source."""
    origin = _origin()
    if origin and not (rebuild and origin.endswith(".whl")):
        target = shlex.quote(origin)
    else:
        target = "<opwheel's source folder>" if rebuild else "<opwheel's wheel or source folder>"
    python = shlex.quote(sys.executable)
    return f"{python} -m pip install --force-reinstall --no-deps --no-cache-dir {target}"
