"""What an installed PyTorch Geometric lacks that opwheel could give it. It is not imported."""

from __future__ import annotations

import sys
from importlib import metadata
from importlib.util import find_spec

from .._base.libtorch import parse_minor
from .._base.shell import python_command
from .._library.installation import drop_ins_command
from .._torch.upstream import INSTALLED, STAND_IN, import_upstream

_USES = {
    "pyg_lib": "NeighborLoader and the layers for many types",
    "torch_scatter": "faster aggregations",
    "torch_sparse": "SparseTensor, HGTLoader, GraphSAINT and ShaDow",
}
_BEFORE_2_8 = {"torch_cluster": "knn, radius and fps", "torch_spline_conv": "SplineConv"}
_SINCE_2_8 = {"pyg_lib": "NeighborLoader, knn, radius, fps and SplineConv"}


def advice_for_geometric() -> list[str]:
    """A paragraph for each cure."""
    distribution = next(iter(metadata.distributions(name="torch_geometric")), None)
    if distribution is None:
        return []
    title = f"PyTorch Geometric {distribution.version}"
    is_new = parse_minor(distribution.version) >= (2, 8)
    uses = {**_USES, **(_SINCE_2_8 if is_new else _BEFORE_2_8)}
    states = {package: import_upstream(package) for package in uses}
    lacking = {each: state for each, state in states.items() if state not in (INSTALLED, STAND_IN)}
    # install() would leave such a one alone.
    is_outdated = is_new and states["pyg_lib"] == INSTALLED and not _has_point_ops()
    if is_outdated:
        lacking["pyg_lib"], uses["pyg_lib"] = "too old", "knn, radius, fps and SplineConv"

    advice = []
    if lacking:
        lines = [f"{title} lacks what opwheel can give it:"]
        lines += [f"  {each}, for {uses[each]}: {state}" for each, state in lacking.items()]
        command = drop_ins_command(list(lacking))
        lines += ["To mend this, run `make drop-ins` in opwheel's clone, and then:", f"  {command}"]
        if not is_outdated:
            lines += ["Or call opwheel.compat.install() before importing torch_geometric."]
        advice.append("\n".join(lines))
    has_metis = INSTALLED in (states["torch_sparse"], states["pyg_lib"]) or find_spec("pymetis")
    if not has_metis:
        advice.append(
            f"{title} lacks METIS, for ClusterData. It comes with opwheel's extra `metis`.\n"
            f"To mend this, run: {python_command('pip', 'install', 'pymetis')}"
        )
    return advice


def _has_point_ops() -> bool:
    return hasattr(getattr(sys.modules["pyg_lib"], "ops", None), "knn")
