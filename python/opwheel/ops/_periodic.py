"""Neighbour lists of periodic structures."""

from typing import List, Optional, Tuple, Union

import torch
from torch import Tensor

from .._torch.numpy_values import as_plain

Periodicity = Union[Tensor, bool, Tuple[bool, bool, bool], List[bool], None]


def _as_flags(pbc: Periodicity, pos: Tensor) -> Optional[Tensor]:
    if pbc is None:
        return None
    if isinstance(pbc, Tensor):
        return pbc
    if not torch.jit.is_scripting():
        # NumPy's arrays and bools too, as ASE has them.
        flags = torch.tensor(as_plain(pbc), device=pos.device)
    elif isinstance(pbc, bool):
        flags = torch.tensor([pbc, pbc, pbc], device=pos.device)
    elif isinstance(pbc, list):
        flags = torch.tensor(pbc, device=pos.device)
    else:
        flags = torch.tensor([pbc[0], pbc[1], pbc[2]], device=pos.device)
    return flags.expand(3) if flags.dim() == 0 else flags


def radius_graph_periodic(
    pos: Tensor, r: float, cell: Tensor, pbc: Periodicity = None, batch: Optional[Tensor] = None
) -> Tuple[Tensor, Tensor]:
    """Every pair of atoms with `|pos[j] - pos[i] + shift @ cell| < r`, in both directions.

    An atom pairs with its own images, but not with itself at shift 0.

    Args:
        pos: [N, 3]. Atoms may lie outside their cell.
        r: It may be larger than the cell.
        cell: Lattice vectors as rows: [3, 3] for all structures, or [B, 3, 3] or [3 * B, 3] for
            each. A vector that is not periodic may be 0.
        pbc: Which of them are periodic, by default all: a bool tensor, [3] or [B, 3]; three bools;
            or one for all three.
        batch: The structure of each atom, sorted. Without it there is one structure.

    Returns:
        `edge_index`, [2, E], whose rows are i and j, and `shifts`, [E, 3]. Both are int64, and
        sorted by i, then j, then each column of the shifts.
    """
    return torch.ops.opwheel.radius_graph_periodic(pos, r, cell, _as_flags(pbc, pos), batch)
