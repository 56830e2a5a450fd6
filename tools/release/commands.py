"""The steps of a release. plan and prepare print lines for GITHUB_OUTPUT and GITHUB_ENV."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path

from opwheel._base.errors import OpwheelError
from opwheel._base.pins import this_platform
from tools import ROOT, read_matrix

from . import extras, files, index, linux, windows
from .matrix import Job, job_for, jobs_of, require_releasable


def _plan(given: argparse.Namespace) -> None:
    require_releasable(given.tag)
    jobs = [job.for_workflow() for job in jobs_of(read_matrix())]
    print("cpu=" + json.dumps([job for job in jobs if job["flavor"] == "cpu"]))
    print("cuda=" + json.dumps([job for job in jobs if job["flavor"] != "cpu"]))


def _variables_for(job: Job) -> dict[str, str]:
    variables = {
        # The torch wheels that the pins come from would fill the disk.
        "PIP_NO_CACHE_DIR": "1",
        # check_wheel.py installs torch, so cibuildwheel's own test environment needs none.
        "CIBW_TEST_ENVIRONMENT": "PIP_NO_DEPS=1",
    }
    if job.platform.startswith("linux"):
        variables.update(linux.container_variables(job))
    elif job.platform.startswith("windows"):
        variables.update(windows.prepare(job))
    return variables


def _prepare(given: argparse.Namespace) -> None:
    job = job_for(read_matrix(), given.platform, given.flavor)
    variables = _variables_for(job)
    if job.toolkit:
        write_project = [sys.executable, str(ROOT / "tools/flavor_project.py"), job.flavor]
        subprocess.run([*write_project, job.project], check=True, cwd=ROOT)
    for name, value in variables.items():
        print(f"{name}={value}")


def _prepare_container(given: argparse.Namespace) -> None:
    flavor = "cpu" if given.project.resolve() == ROOT else given.project.name
    linux.prepare_container(job_for(read_matrix(), given.platform, flavor))


def _trim(given: argparse.Namespace) -> None:
    extras.trim(read_matrix(), given.folder)


def _seal(given: argparse.Namespace) -> None:
    files.require_sound(read_matrix(), given.folder)
    files.write_checksums(given.folder)
    print(files.notes_on(read_matrix(), given.folder))


def _fetch(given: argparse.Namespace) -> None:
    jobs = [job for job in jobs_of(read_matrix()) if given.platform in (None, job.platform)]
    if not jobs:
        raise OpwheelError(f"The matrix has no wheel for {given.platform}")
    checksums = files.read_checksums(given.checksums)
    for job in (job for job in jobs if not job.toolkit or job.wheel in checksums):
        index.fetch(job, given.index, checksums, given.folder, given.patience)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="release", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    plan = commands.add_parser("plan", help="print the build jobs")
    plan.add_argument("--tag", default="", help="which must be v and the version")
    plan.set_defaults(run=_plan)

    prepare = commands.add_parser("prepare", help="set this machine up for a flavor's build")
    prepare.add_argument("flavor")
    prepare.set_defaults(run=_prepare)

    container = commands.add_parser("prepare-container", help="install compilers in manylinux")
    container.add_argument("project", type=Path, help="the folder that cibuildwheel builds")
    container.set_defaults(run=_prepare_container)
    for each in prepare, container:
        each.add_argument("--platform", default=this_platform(), help="by default this one")

    trim = commands.add_parser("trim", help="take the flavors that are missing out of the extras")
    trim.add_argument("folder", type=Path, help="its wheels change, and so does pyproject.toml")
    trim.set_defaults(run=_trim)

    seal = commands.add_parser("seal", help="check a release, write its checksums, print its notes")
    seal.add_argument("folder", type=Path)
    seal.set_defaults(run=_seal)

    fetch = commands.add_parser("fetch", help="get the sealed wheels back from an index, with pip")
    fetch.add_argument("index", help="as for pip's --index-url")
    fetch.add_argument("checksums", type=Path, help="the file that seal wrote")
    fetch.add_argument("folder", type=Path)
    fetch.add_argument("--platform", help="by default all")
    fetch.add_argument("--patience", type=float, default=600, help="seconds to wait for a wheel")
    fetch.set_defaults(run=_fetch)
    return parser


def main() -> int:
    given = _parser().parse_args()
    try:
        given.run(given)
    except (OpwheelError, OSError, subprocess.CalledProcessError) as error:
        print(f"release: {error}", file=sys.stderr)
        return 1
    return 0
