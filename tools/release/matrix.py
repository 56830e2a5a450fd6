"""The wheels of a release, as tools/matrix.json and the version define them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from opwheel._base.errors import OpwheelError
from opwheel._base.pins import pins_of
from opwheel._version import __version__

PYPI_SIZE_LIMIT = 100_000_000  # in bytes


@dataclass(frozen=True)
class Job:
    """The build of one wheel."""

    platform: str
    flavor: str
    platform_row: dict[str, Any]
    flavor_row: dict[str, Any]
    pins: list[str]
    stable: bool

    @property
    def toolkit(self) -> str | None:
        return self.flavor_row.get("toolkit")

    @property
    def project(self) -> str:
        return f"build/projects/{self.flavor}" if self.toolkit else "."

    @property
    def wheel(self) -> str:
        name = self.flavor_row["distribution"].replace("-", "_")
        return f"{name}-{__version__}-py3-none-{self.platform_row['wheel_tag']}.whl"

    def for_workflow(self) -> dict[str, str]:
        own = {key: getattr(self, key) for key in ("platform", "flavor", "project", "wheel")}
        return {**own, "runner": self.platform_row["runner"]}


def jobs_of(matrix: dict[str, Any]) -> list[Job]:
    jobs = []
    for platform, platform_row in matrix["platforms"].items():
        has_floor = platform in matrix["pins"][matrix["stable_since"]]["wheels"]
        for flavor, row in matrix["flavors"].items():
            if platform_row["cuda"] or not row["cuda_major"]:
                pins, stable = pins_of(matrix, flavor, platform), has_floor and row["stable"]
                jobs.append(Job(platform, flavor, platform_row, row, pins, stable))
    return jobs


def job_for(matrix: dict[str, Any], platform: str, flavor: str) -> Job:
    for job in jobs_of(matrix):
        if (job.platform, job.flavor) == (platform, flavor):
            return job
    raise OpwheelError(f"The matrix has no wheel of {flavor} for {platform}")


def require_releasable(tag: str) -> None:
    """Without a tag nothing is published, but the hosts' packages are still made."""
    if not re.fullmatch(r"\d+\.\d+\.\d+", __version__):
        raise OpwheelError(
            f"The version is {__version__}. PyPI, Maven and NuGet agree only on three numbers."
        )
    if tag not in ("", f"v{__version__}"):
        raise OpwheelError(f"The tag is {tag}, but the version's is v{__version__}")
