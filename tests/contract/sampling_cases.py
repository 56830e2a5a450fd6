"""The samplers. tests/csrc/ops/test_sampling.py checks their distributions and their cost."""

import itertools
import math

import torch

from contract import sample_checks as checks
from contract.case import FLOATS, Case, ints, nothing, pointers, values
from support import growing_inputs as grown

PYG_ORDER = (
    "rowptr col seed num_neighbors node_time edge_time seed_time edge_weight csc replace directed "
    "disjoint temporal_strategy return_edge_id"
)
DEFAULTS = dict.fromkeys(["node_time", "edge_time", "seed_time", "edge_weight"])
DEFAULTS.update(csc=False, replace=False, directed=True, disjoint=False)
DEFAULTS.update(temporal_strategy="uniform", return_edge_id=True)
# The first graph of every op here.
SMALL = dict(rowptr=ints(0, 2, 3, 3, 6), col=ints(1, 3, 0, 0, 1, 2))


def drawn():
    return dict(random_seed=torch.randint(2**62, ()))


def skewed_graph(rows, edges, columns=None):
    """Node 0 is a hub, and some nodes have no edges."""
    row = (torch.rand(edges) ** 3 * rows).long()
    col = torch.randint(max(rows if columns is None else columns, 1), (edges,))
    return dict(rowptr=pointers(row.bincount(minlength=rows).tolist()), col=col)


def some_nodes(nodes, count):
    return torch.randint(max(nodes, 1), (count,))


def order_by_time(rowptr, time):
    row = torch.repeat_interleave(rowptr.diff())
    return (row * 100 + time).argsort()


def with_times(graph, nodes, kind, is_sorted):
    """`nodes` counts the targets."""
    time = torch.randint(-5, 20, (nodes if kind == "node_time" else len(graph["col"]),))
    if not is_sorted:
        return {**graph, kind: time}
    order = order_by_time(graph["rowptr"], time[graph["col"]] if kind == "node_time" else time)
    return {**graph, "col": graph["col"][order], kind: time if kind == "node_time" else time[order]}


def weights(dtype, count, zeros=True):
    return values(dtype, count).abs() * (torch.rand(count) < 0.8) + (not zeros)


def neighbors(nodes, edges, seeds, num_neighbors, time=None, **options):
    sample = dict(DEFAULTS, **drawn(), seed=some_nodes(nodes, seeds), num_neighbors=num_neighbors)
    graph = skewed_graph(nodes, edges)
    if time:
        graph = with_times(graph, nodes, time, options.get("temporal_strategy") != "unsorted")
        sample.update(disjoint=True)
    if time == "edge_time":
        sample.update(seed_time=torch.randint(20, (seeds,)))
    return {**sample, **graph, **options}


def neighbor_samples(dtype):
    timed = dict(node_time=ints(1, 2, 5, 5), seed_time=ints(5, 4), disjoint=True)
    first = dict(seed=ints(3, 0), num_neighbors=[1, 2], edge_weight=weights(dtype, 6, False))
    yield {**DEFAULTS, **SMALL, **drawn(), **timed, **first}
    for replace, directed, disjoint in itertools.product([False, True], repeat=3):
        options = dict(replace=replace, directed=directed, disjoint=disjoint, csc=replace)
        yield neighbors(30, 240, 5, [3, 2], **options)
        yield neighbors(30, 240, 5, [4, 2], edge_weight=weights(dtype, 240, not replace), **options)
    for time, strategy in itertools.product(
        ["node_time", "edge_time"], ["uniform", "last", "unsorted"]
    ):
        options = dict(time=time, temporal_strategy=strategy)
        yield neighbors(12, 160, 8, [3, -1], **options)
        yield neighbors(12, 160, 4, [2, 2], replace=True, directed=time == "node_time", **options)
        yield neighbors(12, 160, 4, [2], edge_weight=weights(dtype, 160), **options)
    yield dict(neighbors(9, 400, 1, [40, 0, 1]), seed=ints(0))
    yield neighbors(5000, 300, 9, [-1, -1], return_edge_id=False)
    yield from (neighbors(4, 0, 3, [2]), neighbors(4, 6, 0, [2]), neighbors(4, 6, 2, []))
    yield neighbors(0, 0, 0, [2])


def bad_graph(rowptr="rowptr", col="col", nodes="seed", at=""):
    """For SMALL, of which node 3 is expanded."""
    name = rf"{rowptr}{at} must be sorted and within 0 and \d+ edges, but holds"
    yield {rowptr: ints(0, 2, 3, 5, 4)}, f"{name} 5 and 4 at position 3"
    yield {rowptr: ints(0, 0, 0, -1, 6)}, f"{name} -1 and 6 at position 3"
    yield {rowptr: ints()}, f"{rowptr}{at} must not be empty"
    yield {rowptr: ints(0, 1)[None]}, rf"{rowptr}{at} must be 1-dimensional, but has shape \[1, 2\]"
    yield {nodes: ints(3, -2)}, f"{nodes}{at} must not be negative, but holds -2 at position 1"
    if not at:
        yield {nodes: ints(3, 4)}, f"{nodes} holds 4 at position 1, but the count of nodes is 4"
    if col:
        yield {rowptr: ints(0, 2, 3, 3, 7)}, f"{name} 3 and 7 at position 3"
        pattern = f"{col}{at} must not be negative, but holds -1 at position [345]"
        yield {col: ints(1, 3, 0, -1, -1, -1)}, pattern


def bad_seed():
    return dict(random_seed=torch.tensor(0.5)), "random_seed must be int64, but is float32"


def bad_neighbors():
    yield from (*bad_graph(), bad_seed())
    untimed = dict(node_time=None, seed_time=None)
    yield dict(untimed, col=ints(9, 9, 9, 9, 9, 9)), "reached node 9, but rowptr has only 4 nodes"
    yield dict(disjoint=False), "disjoint is false, but temporal sampling needs"
    yield dict(temporal_strategy="first"), "temporal_strategy must be .*, but is 'first'"
    yield dict(node_time=ints(1, 6, 5, 7)), "the edges of node 3 are not sorted by node_time"
    yield dict(node_time=ints(1, 2)), "col holds 2 at position 5, but the size of node_time is 2"
    short = dict(node_time=ints(1, 2), seed_time=None)
    yield short, "seed holds 3 at position 0, but the size of node_time is 2"
    yield dict(node_time=torch.ones(4)), "node_time must be int64 or int32, but is float32"
    yield dict(edge_time=torch.arange(6)), "node_time and edge_time are both given"
    yield dict(untimed, edge_time=torch.arange(6)), "seed_time must be given"
    yield dict(node_time=None, edge_time=ints(1)), r"edge_time must have shape \[6\], but .* \[1\]"
    yield dict(seed_time=ints(1)), r"seed_time must have shape \[2\], but has shape \[1\]"
    yield dict(edge_weight=torch.ones(5)), r"edge_weight must have shape \[6\]"
    for weight in -1.0, math.nan, math.inf:
        pattern = f"edge_weight must be finite and not negative, but holds {weight:g} at position 3"
        yield dict(edge_weight=torch.full((6,), weight)), pattern
    yield dict(edge_weight=torch.zeros(6), replace=True), "is 0 for every edge that node 3 could"
    yield dict(num_neighbors=[2**62], replace=True), "not enough memory"


def extreme_neighbors():
    star = dict(DEFAULTS, **drawn(), rowptr=ints(0, 3), col=ints(2**63 - 1, 2**40, 7), seed=ints(0))
    first = [0], [1], [0, 2**63 - 1], [0], [1, 1], [1]
    for sizes in [1e308, 1e250, 1e-300], [5e-324, 0, 0]:
        weight = torch.tensor(sizes, dtype=torch.float64)
        yield dict(star, num_neighbors=[1], edge_weight=weight), first
    weight = torch.tensor([1e308, 5e-324, 0], dtype=torch.float64)
    two = [0, 0], [1, 2], [0, 2**63 - 1, 2**40], [0, 1], [1, 2], [2]
    yield dict(star, num_neighbors=[2], edge_weight=weight), two
    times = dict(edge_time=ints(-(2**63), 2**63 - 2, 2**63 - 1), seed_time=ints(2**63 - 2))
    pairs = [[0, node] for node in two[2]]
    yield dict(star, **times, num_neighbors=[2**63 - 1], disjoint=True), (*two[:2], pairs, *two[3:])


def growing_neighbors(n):
    sample = dict(grown.graph(n), seed=grown.columns(n), num_neighbors=[2, 1], **DEFAULTS)
    return [sample, dict(sample, edge_weight=torch.rand(2 * n), disjoint=True, directed=False)]


def by_columns(sample):
    kept = {name: sample[name] for name in ("seed", "num_neighbors", "replace", "directed")}
    return dict(colptr=sample["rowptr"], row=sample["col"], **kept)


def csc_samples(dtype):
    return [dict(by_columns(each), **drawn()) for each in neighbor_samples(dtype)]


SOURCES, TARGETS = [0, 1, 0, 2], [0, 0, 1, 1]
NONE = torch.tensor(0)


def typed_graph(sizes, edges, by_targets):
    ends = zip(*((TARGETS, SOURCES) if by_targets else (SOURCES, TARGETS)))
    return [(skewed_graph(sizes[a], edges, sizes[b]), b) for a, b in ends]


def typed_neighbors(sizes, edges, seeds, counts, time=None, dtype=None, **options):
    """Only the first type has times, or the first two relations."""
    sample = {**checks.as_hetero(dict(DEFAULTS, rowptr=None, col=None, seed=None)), **options}
    graphs = typed_graph(sizes, edges, sample["csc"])
    sample.update(drawn(), sources=SOURCES, targets=TARGETS, num_neighbors=counts)
    sample.update(seed=list(map(some_nodes, sizes, seeds)))
    if time:
        sample.update(disjoint=True, seed_time=[torch.randint(20, (n,)) for n in seeds])
    if time == "edge_time":
        rising = [torch.randint(20, (edges,)) for _ in range(2)]
        rising = [x[order_by_time(graph["rowptr"], x)] for x, (graph, _) in zip(rising, graphs)]
        sample.update(edge_time=[*rising, NONE, NONE])
    if time == "node_time":
        sample.update(node_time=[torch.randint(20, (sizes[0],)), NONE, NONE])
        for graph in [graph for graph, target in graphs if target == 0]:
            times = sample["node_time"][0][graph["col"]]
            graph["col"] = graph["col"][order_by_time(graph["rowptr"], times)]
    if dtype:
        sample.update(edge_weight=[weights(dtype, edges, False), NONE] * 2)
    return dict(sample, **{name: [x[name] for x, _ in graphs] for name in ("rowptr", "col")})


def hetero_samples(dtype):
    yield checks.as_hetero(next(neighbor_samples(dtype)))
    shape = [9, 14, 3], 40, [3, 2, 1], [2, 1, -1, 2, 3, 0, 1, 1]
    for csc, directed in itertools.product([False, True], repeat=2):
        options = dict(csc=csc, directed=directed)
        yield typed_neighbors(*shape, return_edge_id=csc, **options)
        yield typed_neighbors(*shape, dtype=dtype, replace=csc, disjoint=directed, **options)
        yield typed_neighbors(*shape, "node_time", temporal_strategy="last", **options)
        yield typed_neighbors(*shape, "edge_time", dtype, **options)
    yield typed_neighbors([3, 2, 0], 0, [2, 0, 0], [1] * 4)
    yield dict(
        typed_neighbors([3, 2, 0], 0, [2, 0, 0], []), sources=[], targets=[], rowptr=[], col=[]
    )


def bad_types(rowptr, col, counts):
    for changes, pattern in bad_graph(rowptr, col, at=r"\[0\]"):
        yield {name: [tensor] for name, tensor in changes.items()}, pattern
    yield bad_seed()
    yield dict(sources=[0, 0]), r"sources must have a type for each of the 1 relations, .* \[0, 0\]"
    yield dict(targets=[1]), "targets holds 1, but seed has 1 types of node"
    yield {col: []}, f"{col} has 0 tensors, but {rowptr} has 1"
    twice = {rowptr: [SMALL["rowptr"]] * 2, col: [SMALL["col"]] * 2, "seed": [ints(0)] * 2}
    plain = {name: [] for name in checks.LISTED[3:] if rowptr == "rowptr"}
    uneven = dict(twice, **plain, sources=[0, 1], targets=[1, 0], **{counts: [1, 2, 3]})
    yield (
        uneven,
        rf"{counts} must have equally many counts for each of the 2 .*, but is \[1, 2, 3\]",
    )


def bad_hetero():
    yield from bad_types("rowptr", "col", "num_neighbors")
    yield dict(seed=[ints(3, 4)]), r"reached node 4, but rowptr\[0\] has only 4 nodes"
    yield dict(edge_weight=[NONE] * 2), "edge_weight must be empty or have a tensor for each of"
    yield dict(node_time=[ints(1, 6, 5, 7)]), r"node 3 are not sorted by node_time\[0\]"


def budget(sizes, edges, seeds, counts):
    graphs = [graph for graph, _ in typed_graph(sizes, edges, by_targets=True)]
    lists = dict(colptr=[x["rowptr"] for x in graphs], row=[x["col"] for x in graphs])
    ends = dict(sources=SOURCES, targets=TARGETS, num_samples=counts)
    return dict(**lists, **ends, **drawn(), seed=list(map(some_nodes, sizes, seeds)))


def budget_samples(dtype):
    lists = dict(colptr=[SMALL["rowptr"]], row=[SMALL["col"]], seed=[ints(3, 0)])
    yield dict(lists, sources=[0], targets=[0], num_samples=[1, 2], **drawn())
    for counts in [3, 2, 2, 4, 1, 1], [-1, 0, 5, -1, 0, 9], []:
        yield budget([20, 14, 9], 45, [3, 4, 0], counts)
    yield dict(budget([30, 9, 40], 400, [2, 0, 0], [5] * 6), seed=[ints(0), ints(0), ints()])
    yield budget([3, 2, 0], 0, [2, 0, 0], [1] * 3)


def rows_of(nodes, edges, count, num_neighbors, replace=False, columns=None, **more):
    options = dict(num_neighbors=num_neighbors, replace=replace, **more, **drawn())
    return dict(skewed_graph(nodes, edges, columns), idx=some_nodes(nodes, count), **options)


def row_samples(**more):
    yield dict(SMALL, idx=ints(3, 0), num_neighbors=2, replace=False, **more, **drawn())
    for count, replace in itertools.product([-1, 0, 1, 3, 40], [False, True]):
        yield rows_of(25, 200, 6, count, replace, **more)
    yield from (rows_of(4, 0, 3, 2, **more), rows_of(4, 6, 0, 2, **more))


def adjacency_samples(dtype):
    return [*row_samples(), rows_of(5, 30, 9, 4, columns=10**15)]


def ego_samples(dtype):
    return [*row_samples(depth=2), *(rows_of(30, 70, 4, 2, depth=x) for x in (0, 1, 5, 2**62))]


def edges(nodes, count, factor, starts=9):
    rowptr = skewed_graph(nodes, nodes * 12)["rowptr"]
    return dict(
        start=some_nodes(nodes, starts), rowptr=rowptr, count=count, factor=factor, **drawn()
    )


def edge_samples(dtype):
    yield dict(start=ints(3, 0), rowptr=SMALL["rowptr"], count=0, factor=0.5, **drawn())
    for count, factor in (3, 1.0), (40, -1.0), (0, 1.0), (-1, 0.3), (0, 0.0), (0, math.inf):
        yield edges(20, count, factor)
    yield edges(0, 2, 1.0, starts=0)


def growing_rows(**more):
    options = dict(**more, num_neighbors=2, replace=False)
    return lambda n: [dict(grown.graph(n), idx=grown.columns(n), **options)]


def sampler(op, samples, large, bad, check, indices, dtypes=(torch.int64,), **more):
    fields = dict(dict(long=nothing, extreme=nothing, data=None, on_cuda=False), **more)
    return Case(op, None, samples, large, bad, dtypes, check=check, indices=indices, **fields)


def cases():
    with_weights = (*FLOATS, torch.int64, torch.int32)
    yield sampler(
        "neighbor_sample",
        neighbor_samples,
        lambda: neighbors(50_000, 10**6, 2000, [10, 5], edge_weight=torch.rand(10**6)),
        bad_neighbors,
        checks.check_sample,
        checks.LISTED[:-1],
        with_weights,
        extreme=extreme_neighbors,
        growing=growing_neighbors,
        upstream={"pyg::neighbor_sample": PYG_ORDER},
    )
    yield sampler(
        "_neighbor_sample_csc",
        csc_samples,
        lambda: dict(by_columns(neighbors(50_000, 10**6, 900, [10, 5], directed=False)), **drawn()),
        lambda: [*bad_graph("colptr", "row"), bad_seed()],
        checks.check_csc_sample,
        ("colptr", "row", "seed"),
        growing=lambda n: list(map(by_columns, growing_neighbors(n))),
        upstream={
            "torch_sparse::neighbor_sample": "colptr row seed num_neighbors replace directed"
        },
    )
    yield sampler(
        "hetero_neighbor_sample",
        hetero_samples,
        lambda: typed_neighbors([20_000] * 3, 200_000, [900] * 3, [6] * 8, "node_time"),
        bad_hetero,
        checks.check_hetero_sample,
        checks.LISTED[:-1],
        with_weights,
    )
    yield sampler(
        "hgt_sample",
        budget_samples,
        lambda: budget([20_000] * 3, 200_000, [900] * 3, [3000] * 6),
        lambda: bad_types("colptr", "row", "num_samples"),
        checks.check_budget_sample,
        ("colptr", "row", "seed"),
    )
    yield sampler(
        "sample_adj",
        adjacency_samples,
        lambda: rows_of(50_000, 10**6, 20_000, 7),
        lambda: [*bad_graph(nodes="idx"), bad_seed()],
        checks.check_adjacency,
        ("rowptr", "idx"),
        growing=growing_rows(),
        upstream={"torch_sparse::sample_adj": "rowptr col idx num_neighbors replace"},
    )
    yield sampler(
        "ego_k_hop_sample_adj",
        ego_samples,
        lambda: rows_of(50_000, 10**6, 900, 5, depth=2),
        lambda: [
            *bad_graph(nodes="idx"),
            bad_seed(),
            (dict(depth=-1), "depth must be at least 0, but is -1"),
        ],
        checks.check_ego_graphs,
        ("rowptr", "col", "idx"),
        growing=growing_rows(depth=2),
        upstream={
            "torch_sparse::ego_k_hop_sample_adj": "rowptr col idx depth num_neighbors replace"
        },
    )
    yield sampler(
        "edge_sample",
        edge_samples,
        lambda: edges(50_000, 5, 1.0, starts=30_000),
        lambda: [
            *bad_graph(col=None, nodes="start"),
            bad_seed(),
            (dict(factor=math.nan), "factor must not be negative, but is nan"),
        ],
        checks.check_edges,
        ("start", "rowptr"),
        growing=lambda n: [
            dict(start=grown.columns(n), rowptr=grown.pointers(n), count=1, factor=1.0)
        ],
        upstream=dict.fromkeys(
            ["pyg::edge_sample", "torch_cluster::neighbor_sampler"], "start rowptr count factor"
        ),
    )
