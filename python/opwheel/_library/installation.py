"""What the installer recorded about this copy of opwheel."""

from __future__ import annotations

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from .._base.drop_ins import distribution_of, version_of
from .._base.shell import python_command, quoted, with_variable
from .._version import __version__


def _distribution(flavor: str = "cpu") -> metadata.Distribution | None:
    name = "opwheel" if flavor == "cpu" else f"opwheel-{flavor}"
    return next(iter(metadata.distributions(name=name)), None)


def package_folder_of(flavor: str) -> Path | None:
    """Where a flavor's wheel has put its files, which need not be where opwheel is."""
    distribution = _distribution(flavor)
    return Path(str(distribution.locate_file("opwheel"))).absolute() if distribution else None


def recorded_file(path: Path) -> metadata.PackagePath | None:
    """The entry for `path` in its wheel's RECORD, with its size and hash."""
    named = re.match(r"libopwheel_([a-z0-9]+)_", path.name)
    # A build from source puts a flavor into opwheel's own wheel.
    distribution = _distribution(named[1] if named else "cpu") or _distribution()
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
        target = quoted(origin)
    else:
        target = "<opwheel's source folder>" if rebuild else "<opwheel's wheel or source folder>"
    return f"{python_command('pip')} install --force-reinstall --no-deps --no-cache-dir {target}"


def flavor_command(flavor: str, rebuild: bool = False) -> str:
    """The command that installs a CUDA flavor; with `rebuild`, from source for this very torch."""
    if rebuild:
        return with_variable("OPWHEEL_FLAVOR", flavor, reinstall_command(rebuild=True))
    # Never from an index, where the name is not ours.
    return (
        f"{python_command('pip')} install --force-reinstall --no-index "
        f"--find-links <the folder of opwheel's wheels> opwheel-{flavor}=={__version__}"
    )


def drop_ins_command(packages: list[str]) -> str:
    """The command that installs these drop-ins. No index has their versions."""
    origin, folder = _origin(), "<the folder that `make drop-ins` writes>"
    if origin and Path(origin).is_dir():
        folder = quoted(Path(origin, "dist/drop-in"))
    elif origin and Path(origin).with_name("drop-in").is_dir():
        folder = quoted(Path(origin).with_name("drop-in"))
    pins = (f"{distribution_of(package)}=={version_of(package)}" for package in packages)
    return f"{python_command('pip')} install --find-links {folder} {' '.join(pins)}"


def uninstall_command(flavors: list[str]) -> str:
    """The command after which these CUDA flavors are gone."""
    if not all(map(_distribution, flavors)):
        return reinstall_command(rebuild=True)
    return python_command("pip", "uninstall", *(f"opwheel-{flavor}" for flavor in flavors))
