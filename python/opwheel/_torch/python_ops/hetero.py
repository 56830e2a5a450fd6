"""The samplers for several types of node: from dicts to the lists that the ops take, and back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..seed import new_seed

EdgeType = tuple[str, str, str]
# By node type, or by whatever names a relation.
Tensors = Mapping[Any, Tensor]
Counts = Mapping[Any, Sequence[int]]


@dataclass
class _Types:
    """Lists follow the order of `nodes` and of `relations`."""

    op: str
    nodes: list[str]
    relations: Mapping[Any, EdgeType]

    @classmethod
    def of(cls, op: str, first: Iterable[str], relations: Mapping[Any, EdgeType]) -> _Types:
        ends = (end for source, _, target in relations.values() for end in (source, target))
        return cls(op, list(dict.fromkeys([*first, *ends])), relations)

    def refuse(self, problem: str) -> ValueError:
        return ValueError(f"opwheel::{self.op}: {problem}")

    def ends(self) -> list[list[int]]:
        places = {name: i for i, name in enumerate(self.nodes)}
        return [[places[each[end]] for each in self.relations.values()] for end in (0, 2)]

    def each_of(self, name: str, given: Mapping[Any, Any], keys: Iterable[Any]) -> list[Any]:
        try:
            return [given[key] for key in keys]
        except KeyError as error:
            raise self.refuse(f"{name} lacks {error}, and has {list(given)}") from None

    def seeds(self, given: Tensors) -> list[Tensor]:
        none = torch.empty(0, dtype=torch.int64, device="cpu")
        return [given.get(name, none) for name in self.nodes]

    def with_gaps(self, name: str, given: Tensors | None, keys: Iterable[Any]) -> list[Tensor]:
        """The op takes a scalar for None."""
        if not given:
            return []
        for key, tensor in given.items():
            if tensor.dim() == 0:
                raise self.refuse(f"{name}[{key!r}] must be 1-dimensional, but has shape []")
        none = torch.empty((), device="cpu")
        return [given.get(key, none) for key in keys]

    def by_relation(self, name: str, given: Tensors | None) -> list[Tensor]:
        """A misspelt key would drop a limit on time without a word."""
        for key in given or ():
            if key not in self.relations:
                raise self.refuse(f"{name} has {key!r}, but the graph has {list(self.relations)}")
        return self.with_gaps(name, given, self.relations)

    def counts(self, name: str, given: Counts, keys: Iterable[Any]) -> list[int]:
        rows = self.each_of(name, given, keys)
        if len(set(map(len, rows))) > 1:
            raise self.refuse(f"{name} must have equally many hops under each key, but is {given}")
        return [count for row in rows for count in row]

    def first_hops(self, name: str, given: Counts, keys: Iterable[Any], hops: int) -> Counts:
        """As torch_sparse reads them. What has no counts is not sampled."""
        for key, row in given.items():
            if not 0 <= hops <= len(row):
                raise self.refuse(f"num_hops is {hops}, but {name}[{key!r}] is {row}")
        return {key: given[key][:hops] if key in given else [0] * hops for key in keys}


def _split(keys: Sequence[Any], counts: list[int]) -> dict[Any, list[int]]:
    width = len(counts) // max(len(keys), 1)
    return {key: counts[i * width : (i + 1) * width] for i, key in enumerate(keys)}


def _by_joined_name(edge_types: Iterable[EdgeType]) -> dict[str, EdgeType]:
    return {"__".join(each): each for each in edge_types}


def sample(
    node_types: Iterable[str],
    relations: Mapping[Any, EdgeType],
    rowptr: Tensors,
    col: Tensors,
    seed: Tensors,
    num_neighbors: Counts,
    node_time: Tensors | None,
    edge_time: Tensors | None,
    seed_time: Tensors | None,
    edge_weight: Tensors | None,
    csc: bool,
    replace: bool,
    directed: bool,
    disjoint: bool,
    temporal_strategy: str,
    return_edge_id: bool,
) -> Any:
    # Disjoint subgraphs are numbered in the order of `seed`.
    types = _Types.of("hetero_neighbor_sample", [*seed, *node_types], relations)
    rows, cols, nodes, edges, node_counts, edge_counts = torch.ops.opwheel.hetero_neighbor_sample(
        *types.ends(),
        types.each_of("rowptr_dict", rowptr, relations),
        types.each_of("col_dict", col, relations),
        types.seeds(seed),
        types.counts("num_neighbors_dict", num_neighbors, relations),
        types.with_gaps("node_time_dict", node_time, types.nodes),
        types.by_relation("edge_time_dict", edge_time),
        types.with_gaps("seed_time_dict", seed_time, types.nodes),
        types.by_relation("edge_weight_dict", edge_weight),
        *(csc, replace, directed, disjoint, temporal_strategy, return_edge_id, new_seed()),
    )
    return (
        dict(zip(relations, rows)),
        dict(zip(relations, cols)),
        dict(zip(types.nodes, nodes)),
        dict(zip(relations, edges)) if return_edge_id else None,
        _split(types.nodes, node_counts),
        _split(list(relations), edge_counts),
    )


def sample_as_pyg(node_types: list[str], edge_types: list[EdgeType], *rest: Any) -> Any:
    return sample(node_types, _by_joined_name(edge_types), *rest)


def sample_in_time_as_torch_sparse(
    node_types: list[str],
    edge_types: list[EdgeType],
    colptr: Tensors,
    row: Tensors,
    seed: Tensors,
    num_neighbors: Counts,
    node_time: Tensors | None,
    num_hops: int,
    replace: bool,
    directed: bool,
) -> Any:
    """Relations take their turns in the order of their names, which decides that of the nodes."""
    types = _Types.of("hetero_neighbor_sample", (), _by_joined_name(edge_types))
    names = sorted({*colptr, *num_neighbors})
    relations = dict(zip(names, types.each_of("edge_types", types.relations, names)))
    counts = types.first_hops("num_neighbors_dict", num_neighbors, names, num_hops)
    disjoint = node_time is not None
    rows, cols, nodes, edges, *_ = sample(
        *(node_types, relations, colptr, row, seed, counts, node_time, None, None, None),
        *(True, replace, directed, disjoint, "unsorted", True),
    )
    if disjoint:
        nodes = {name: pairs[:, 1].contiguous() for name, pairs in nodes.items()}
    return nodes, rows, cols, edges


def sample_as_torch_sparse(*arguments: Any) -> Any:
    graph, options = arguments[:6], arguments[6:]
    return sample_in_time_as_torch_sparse(*graph, None, *options)  # type: ignore[call-arg]


def sample_by_budget(
    colptr: Tensors, row: Tensors, seed: Tensors, num_samples: Counts, num_hops: int
) -> Any:
    relations = {}
    for name in colptr:
        source, _, rest = name.partition("__")
        relation, separator, target = rest.rpartition("__")
        if not separator:
            raise ValueError(
                f"opwheel::hgt_sample: colptr_dict has {name!r}, which is not of the form "
                "'source__relation__target'"
            )
        relations[name] = source, relation, target
    types = _Types.of("hgt_sample", [*num_samples, *seed], relations)
    types.each_of("num_samples_dict", num_samples, types.nodes)
    counts = types.first_hops("num_samples_dict", num_samples, types.nodes, num_hops)
    nodes, *of_edges = torch.ops.opwheel.hgt_sample(
        *types.ends(),
        list(colptr.values()),
        types.each_of("row_dict", row, relations),
        types.seeds(seed),
        types.counts("num_samples_dict", counts, types.nodes),
        new_seed(),
    )
    found = {name: each for name, each in zip(types.nodes, nodes) if len(each)}
    return found, *(dict(zip(relations, each)) for each in of_edges)
