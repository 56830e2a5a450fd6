"""Stand-ins for the five graph packages, and for MultiScaleDeformableAttention.

Each folder here is imported under its own name, and never as a part of this package, so that
pickles and TorchScript files have upstream's class names. So they name opwheel absolutely.
"""

from __future__ import annotations

import sys
import warnings

from .._base.drop_ins import RELEASES
from .._base.libtorch import imported_torch

__all__ = ["install"]


def install() -> list[str]:
    """Make the imports of the five graph packages give opwheel's stand-ins.

    They are torch_scatter, torch_cluster, torch_sparse, torch_spline_conv and pyg_lib. One that is
    installed and works is left alone. The same goes for MultiScaleDeformableAttention, the module
    that Deformable DETR and its descendants compile. This also calls `opwheel.load()`, and gives
    torchdrug our sparse products. Call it before importing PyTorch Geometric, which looks for the
    packages only once.

    Returns:
        The graph packages that this call stood in for.
    """
    imported_torch()  # for its explanation, if that fails
    from .._torch.loader import load_ops_and_aliases
    from ._finder import stand_in_for_missing
    from ._geometric import serve_geometric
    from ._torchdrug import serve_torchdrug

    load_ops_and_aliases()
    missing = stand_in_for_missing(RELEASES)
    stand_in_for_missing(["MultiScaleDeformableAttention"])
    serve_geometric()
    serve_torchdrug()
    if missing and "torch_geometric" in sys.modules:
        warnings.warn(
            f"torch_geometric is already imported, so it will not use {' or '.join(missing)}. "
            "Call opwheel.compat.install() first.",
            stacklevel=2,
        )
    return missing
