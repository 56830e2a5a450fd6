"""The edges and sizes that `MessagePassing` collects, without the gathers."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..tensors import is_plain
from .operands import plain_index


@dataclass
class Graph:
    layer: Any
    given: Any
    source: Tensor
    target: Tensor
    # Of the nodes that the two rows of edge_index name, as far as they are known.
    sizes: list[int | None]
    # Of a sparse matrix.
    values: Tensor | None = None
    rowptr: Tensor | None = None

    @property
    def _source_row(self) -> int:
        return int(self.layer.flow != "source_to_target")

    @property
    def target_count(self) -> Any:
        row = self._source_row
        return self.sizes[row] if self.sizes[1 - row] is None else self.sizes[1 - row]

    def has_pointers(self) -> bool:
        order = "is_sorted_by_row" if self._source_row else "is_sorted_by_col"
        return self.rowptr is not None or getattr(self.given, order, False)

    def pointers(self) -> Tensor | None:
        if self.rowptr is not None or not self.has_pointers():
            return self.rowptr
        return (self.given.get_csr() if self._source_row else self.given.get_csc())[0][0]

    def nodes(self, given: Any, of_sources: bool) -> Any:
        """An argument's plain tensor for one end of the edges, or None. It also sets the sizes."""
        if isinstance(given, (tuple, list)):
            if len(given) != 2:
                return None
            own, by_row = given[not of_sources], dict(enumerate(given))
        else:
            own, by_row = given, {self._source_row if of_sources else 1 - self._source_row: given}
        if not is_plain(own):
            return None
        for row, tensor in by_row.items():
            if isinstance(tensor, Tensor):
                self.layer._set_size(self.sizes, row, tensor)
        return own

    def fills_in(self, name: str) -> bool:
        """Whether the matrix's values may stand in for an argument that is None."""
        if self.values is None:
            return False
        return name in ("edge_weight", "edge_type") or (
            name == "edge_attr" and self.values.dim() > 1
        )


def csr_of(matrix: Any) -> tuple[Tensor, Tensor, Tensor | None] | None:
    """The pointers, columns and values of a SparseTensor, or of torch's CSR."""
    if type(matrix) is sys.modules["torch_geometric.typing"].SparseTensor:
        parts = matrix.csr()
    elif type(matrix) is Tensor and matrix.layout == torch.sparse_csr:
        parts = matrix.crow_indices(), matrix.col_indices(), matrix.values()
    else:
        return None
    return parts if plain_index(parts[0]) is not None else None


def graph_of(layer: Any, edge_index: Any, size: Any) -> Graph | None:
    ends = plain_index(edge_index, 2)
    if ends is not None:
        sizes = layer._check_input(edge_index, size)
        source, target = ends.unbind()
        if layer.flow != "source_to_target":
            source, target = target, source
        return Graph(layer, edge_index, source, target, sizes)
    parts = csr_of(edge_index)
    if parts is None:
        return None
    rowptr, source, values = parts
    sizes = layer._check_input(edge_index, size)
    target = torch.ops.opwheel.ptr2ind(rowptr, len(source))
    return Graph(layer, edge_index, source, target, sizes, values, rowptr)
