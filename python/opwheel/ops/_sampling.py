"""Random parts of a CSR graph, on the CPU. A negative count of neighbours means all."""

from typing import Dict, List, Optional, Tuple

import torch
from torch import Tensor

from .._torch.python_ops import hetero
from .._torch.seed import new_seed

EdgeType = Tuple[str, str, str]


def neighbor_sample(
    rowptr: Tensor,
    col: Tensor,
    seed: Tensor,
    num_neighbors: List[int],
    node_time: Optional[Tensor] = None,
    edge_time: Optional[Tensor] = None,
    seed_time: Optional[Tensor] = None,
    edge_weight: Optional[Tensor] = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> Tuple[Tensor, Tensor, Tensor, Optional[Tensor], List[int], List[int]]:
    """Sample the graph around some nodes. Each hop draws edges of those that the last one found.

    Args:
        rowptr: The edges of node i are those from rowptr[i] up to rowptr[i + 1].
        col: The node that each edge reaches.
        seed: The nodes to start from.
        num_neighbors: For each hop, how many edges each node draws.
        node_time: With it, a seed's subgraph has no node that is later than the seed.
        edge_time: In its place, no edge. Either needs `disjoint`.
        seed_time: The time of each seed. By default, its `node_time`.
        edge_weight: Edges are drawn in proportion to it.
        csc: Swap the first two results, for a graph that is given by its columns.
        replace: A node may draw an edge several times.
        directed: Without it, the edges are all those between the sampled nodes.
        disjoint: Give each seed a subgraph of its own.
        temporal_strategy: "uniform" draws among the edges that are early enough, and "last" takes
            the latest. Both need each node's edges sorted by time. "unsorted" is "uniform" without.
        return_edge_id: Without it, the fourth result is None.

    Returns:
        The two ends of each edge, as places among the nodes. The nodes, with the seeds first; if
        `disjoint`, as pairs of a seed's position and a node. The position of each edge in `col`.
        The count of seeds, and then of each hop's new nodes. If `directed`, each hop's of edges.
    """
    return torch.ops.opwheel.neighbor_sample(
        rowptr,
        col,
        seed,
        num_neighbors,
        node_time,
        edge_time,
        seed_time,
        edge_weight,
        csc,
        replace,
        directed,
        disjoint,
        temporal_strategy,
        return_edge_id,
        new_seed(),
    )


def hetero_neighbor_sample(
    rowptr_dict: Dict[EdgeType, Tensor],
    col_dict: Dict[EdgeType, Tensor],
    seed_dict: Dict[str, Tensor],
    num_neighbors_dict: Dict[EdgeType, List[int]],
    node_time_dict: Optional[Dict[str, Tensor]] = None,
    edge_time_dict: Optional[Dict[EdgeType, Tensor]] = None,
    seed_time_dict: Optional[Dict[str, Tensor]] = None,
    edge_weight_dict: Optional[Dict[EdgeType, Tensor]] = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> Tuple[
    Dict[EdgeType, Tensor],
    Dict[EdgeType, Tensor],
    Dict[str, Tensor],
    Optional[Dict[EdgeType, Tensor]],
    Dict[str, List[int]],
    Dict[EdgeType, List[int]],
]:
    """`neighbor_sample` with dicts: by node type, or by the triple (source, relation, target).

    The rows of a relation are its sources, or with `csc` its targets. Times and weights may be left
    out for some types. It is not scriptable.
    """
    return hetero.sample(
        (),
        {each: each for each in rowptr_dict},
        rowptr_dict,
        col_dict,
        seed_dict,
        num_neighbors_dict,
        node_time_dict,
        edge_time_dict,
        seed_time_dict,
        edge_weight_dict,
        csc,
        replace,
        directed,
        disjoint,
        temporal_strategy,
        return_edge_id,
    )


def hgt_sample(
    colptr_dict: Dict[str, Tensor],
    row_dict: Dict[str, Tensor],
    seed_dict: Dict[str, Tensor],
    num_samples_dict: Dict[str, List[int]],
    num_hops: int,
) -> Tuple[Dict[str, Tensor], Dict[str, Tensor], Dict[str, Tensor], Dict[str, Tensor]]:
    """Sample a fixed count of nodes of each type in each hop, as HGT does. It is not scriptable.

    Args:
        colptr_dict: By "source__relation__target": the pointers of each target's edges.
        row_dict: The source of each edge.
        seed_dict: By node type: the nodes to start from.
        num_samples_dict: For every node type, a count for each hop.
        num_hops: How many of those counts are used.

    Returns:
        The nodes of each type that has any. By relation, the source and the target of each edge
        between them, as places there, and its position in `row_dict`.
    """
    return hetero.sample_by_budget(colptr_dict, row_dict, seed_dict, num_samples_dict, num_hops)


def sample_adj(
    rowptr: Tensor, col: Tensor, idx: Tensor, num_neighbors: int, replace: bool = False
) -> Tuple[Tensor, Tensor, Tensor, Tensor]:
    """Sample `num_neighbors` entries of each of the rows `idx`.

    Returns:
        Their `rowptr`; their `col`, as places among the nodes, sorted within each row; the nodes,
        which start with `idx`; and the position of each entry in the given `col`.
    """
    return torch.ops.opwheel.sample_adj(rowptr, col, idx, num_neighbors, replace, new_seed())


def ego_k_hop_sample_adj(
    rowptr: Tensor, col: Tensor, idx: Tensor, depth: int, num_neighbors: int, replace: bool = False
) -> Tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Sample `depth` hops around each node of `idx`, and keep all edges within, as ShaDow does.

    Returns:
        The `rowptr` and `col` of the subgraphs side by side; their nodes, rising within each; the
        position of each edge in the given `col`; where each subgraph starts among the nodes, and
        then their count; and the place of each root.
    """
    return torch.ops.opwheel.ego_k_hop_sample_adj(
        rowptr, col, idx, depth, num_neighbors, replace, new_seed()
    )


def edge_sample(start: Tensor, rowptr: Tensor, count: int = 0, factor: float = 1.0) -> Tensor:
    """The positions of up to `count` distinct edges of each node of `start`.

    If `count` is below 1, a node gives `factor` of its edges, rounded up.
    """
    return torch.ops.opwheel.edge_sample(start, rowptr, count, factor, new_seed())
