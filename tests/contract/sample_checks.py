"""What must hold of a sample, whatever was drawn. Each check replays the sampler in Python."""

import collections
import itertools
import math
from dataclasses import dataclass
from typing import Optional


@dataclass
class Relation:
    """Its rows are of the type `source`."""

    rowptr: list
    col: list
    source: int = 0
    target: int = 0
    weight: Optional[list] = None
    edge_time: Optional[list] = None
    node_time: Optional[list] = None

    @property
    def has_time(self):
        return self.edge_time is not None or self.node_time is not None

    def all_edges_of(self, node):
        return list(range(self.rowptr[node], self.rowptr[node + 1]))

    def is_early(self, edge, latest):
        if self.edge_time is not None:
            return self.edge_time[edge] <= latest
        return self.node_time is None or self.node_time[self.col[edge]] <= latest

    def edges_of(self, node, latest=None):
        return [edge for edge in self.all_edges_of(node) if self.is_early(edge, latest)]


def listed(tensor):
    return None if tensor is None or tensor.dim() == 0 else tensor.tolist()


def count_of(candidates, count, replace):
    if count < 0 or not candidates:
        return len(candidates)
    return count if replace else min(count, len(candidates))


def check_draw(drawn, candidates, replace, weight=None):
    """Of edges, or of their targets."""
    if not replace and len(drawn) == len(candidates):
        assert drawn == candidates
        return
    assert set(drawn) <= set(candidates)
    assert replace or not collections.Counter(drawn) - collections.Counter(candidates)
    if weight is not None and any(weight[edge] == 0 for edge in drawn):
        assert not replace
        assert {edge for edge in candidates if weight[edge] > 0} <= set(drawn)


def places_of(nodes, last=False):
    numbered = list(enumerate(nodes))
    return {node: place for place, node in (numbered if last else reversed(numbered))}


def edges_within(relation, sources, places, times=()):
    """Nodes are pairs of a batch and an id. Gives each edge's row, target and position."""
    return [
        (row, places[batch, relation.col[edge]], edge)
        for row, (batch, node) in enumerate(sources)
        for edge in relation.all_edges_of(node)
        # A node outside the sample need not have a time.
        if (batch, relation.col[edge]) in places
        and relation.is_early(edge, times[batch] if relation.has_time else None)
    ]


def check_neighbors(relations, seeds, counts, times, found, replace, directed, disjoint, last):
    """Each part of `found` is a list by relation or by type, but the edges may be None."""
    rows, targets, edges, nodes, nodes_per_hop, edges_per_hop = found
    nodes = [[tuple(x) if disjoint else (0, x) for x in each] for each in nodes]
    batches = itertools.count() if disjoint else itertools.repeat(0)
    for first, own, per_hop in zip(seeds, nodes, nodes_per_hop):
        assert own[: len(first)] == [(next(batches), node) for node in first]
        assert (per_hop[0], sum(per_hop)) == (len(first), len(own))
        assert len(set(own)) == len(own) - len(first) + len(set(own[: len(first)]))
    places = list(map(places_of, nodes))
    known, used = list(map(len, seeds)), [0] * len(relations)

    for hop in range(len(counts[0]) if counts else 0):
        reachable = [set() for _ in seeds]
        for i, relation in enumerate(relations):
            per_hop, count, before = nodes_per_hop[relation.source], counts[i][hop], used[i]
            for row in range(sum(per_hop[:hop]), sum(per_hop[: hop + 1])) if count else ():
                batch, node = nodes[relation.source][row]
                candidates = relation.edges_of(node, times[batch] if relation.has_time else None)
                if last and relation.has_time and count > 0:
                    candidates = candidates[-count:]
                ends = [relation.col[edge] for edge in candidates]
                reachable[relation.target].update((batch, end) for end in ends)
                own = slice(used[i], used[i] + count_of(candidates, count, replace))
                used[i], repeats = own.stop, replace and count > 0
                if not directed:
                    reached = {end for end in ends if (batch, end) in places[relation.target]}
                    assert reached == set(ends) if count < 0 else bool(reached) == bool(ends)
                    continue
                assert rows[i][own] == [row] * (own.stop - own.start)
                drawn = [nodes[relation.target][place] for place in targets[i][own]]
                check_draw(drawn, [(batch, end) for end in ends], repeats)
                for place, each in zip(targets[i][own], drawn):
                    assert place == places[relation.target][each] <= known[relation.target]
                    known[relation.target] = max(known[relation.target], place + 1)
                if edges is not None:
                    check_draw(edges[i][own], candidates, repeats, relation.weight)
                    assert [(batch, relation.col[edge]) for edge in edges[i][own]] == drawn
            assert not directed or edges_per_hop[i][hop] == used[i] - before
        for own, per_hop, allowed, count in zip(nodes, nodes_per_hop, reachable, known):
            assert set(own[sum(per_hop[: hop + 1]) : sum(per_hop[: hop + 2])]) <= allowed
            assert not directed or count == sum(per_hop[: hop + 2])

    for i, relation in enumerate(relations):
        if directed:
            assert len(rows[i]) == len(targets[i]) == used[i]
            continue
        within = edges_within(relation, nodes[relation.source], places[relation.target], times)
        assert list(zip(rows[i], targets[i])) == [each[:2] for each in within]
        assert edges is None or edges[i] == [each[2] for each in within]


def in_rows(values, rows):
    width = len(values) // max(rows, 1)
    return [values[i * width : (i + 1) * width] for i in range(rows)]


def check_hetero_sample(*results, sources, targets, rowptr, col, seed, num_neighbors, **rest):
    """`results` are flat, as `as_tuple` gives them."""
    count, types, csc = len(rowptr), len(seed), rest["csc"]
    node_time, seed_time = (rest[x] or [None] * types for x in ("node_time", "seed_time"))
    edge_time, weight = (rest[x] or [None] * count for x in ("edge_time", "edge_weight"))
    relations = [
        Relation(*map(listed, graph), a, b, listed(w), listed(time), listed(node_time[b]))
        for *graph, a, b, w, time in zip(
            rowptr, col, *((targets, sources) if csc else (sources, targets)), weight, edge_time
        )
    ]
    seeds, times = list(map(listed, seed)), []
    if any(relation.has_time for relation in relations):
        for own, given, by_node in zip(seeds, map(listed, seed_time), map(listed, node_time)):
            times += [by_node[node] for node in own] if given is None else given

    flat = iter([each.tolist() for each in results])
    first, second, nodes = (list(itertools.islice(flat, n)) for n in (count, count, types))
    edges = list(itertools.islice(flat, count)) if rest["return_edge_id"] else None
    per_hop = in_rows(next(flat, []), types), in_rows(next(flat, []), count)
    assert rest["directed"] or not any(per_hop[1])
    found = *((second, first) if csc else (first, second)), edges, nodes, *per_hop
    options = [rest[name] for name in ("replace", "directed", "disjoint")]
    last = rest["temporal_strategy"] == "last"
    check_neighbors(relations, seeds, in_rows(num_neighbors, count), times, found, *options, last)


LISTED = "rowptr", "col", "seed", "node_time", "edge_time", "seed_time", "edge_weight"


def as_hetero(sample):
    lists = {name: [] if sample[name] is None else [sample[name]] for name in LISTED}
    return dict(sample, **lists, sources=[0], targets=[0])


def check_sample(*results, **sample):
    check_hetero_sample(*results, **as_hetero(sample))


def check_csc_sample(*results, colptr, row, seed, num_neighbors, replace, directed, **_):
    relation, nodes = Relation(colptr.tolist(), row.tolist()), results[0].tolist()
    row, col, edge = results[1:]
    if not directed:
        pairs = [(0, each) for each in nodes]
        found = list(zip(col.tolist(), row.tolist(), edge.tolist()))
        assert nodes[: len(seed)] == seed.tolist()
        assert found == edges_within(relation, pairs, places_of(pairs))
        return
    # It does not tell where its hops end.
    nodes_per_hop, edges_per_hop = [len(seed)], []
    for count in num_neighbors:
        frontier = nodes[sum(nodes_per_hop[:-1]) : sum(nodes_per_hop)] if count else []
        edges_per_hop.append(sum(count_of(relation.edges_of(x), count, replace) for x in frontier))
        reached = max([len(seed), *(row[: sum(edges_per_hop)] + 1).tolist()])
        nodes_per_hop.append(reached - sum(nodes_per_hop))
    found = [[x] for x in (*map(listed, (col, row, edge)), nodes, nodes_per_hop, edges_per_hop)]
    check_neighbors(
        [relation], [seed.tolist()], [num_neighbors], (), found, replace, True, False, False
    )


def check_budget_sample(*results, sources, targets, colptr, row, seed, num_samples, **_):
    """A node with more than 50 edges acts through some of them."""
    flat = iter([each.tolist() for each in results])
    nodes, rows, cols, edges = (list(itertools.islice(flat, len(x))) for x in (seed, *[row] * 3))
    relations = [Relation(*x) for x in zip(map(listed, colptr), map(listed, row), targets, sources)]
    is_exact = all(len(x.edges_of(node)) <= 50 for x in relations for node in nodes[x.source])
    known = list(map(len, seed))
    assert [own[:count] for own, count in zip(nodes, known)] == list(map(listed, seed))
    for counts in zip(*in_rows(num_samples, len(seed))) if is_exact else ():
        near = [set() for _ in seed]
        for relation in relations:
            for node in nodes[relation.source][: known[relation.source]]:
                near[relation.target].update(relation.col[x] for x in relation.edges_of(node))
        for kind, count in enumerate(counts):
            candidates = list(near[kind] - set(nodes[kind][: known[kind]]))
            taken = nodes[kind][known[kind] : known[kind] + count_of(candidates, count, False)]
            assert len(set(taken) & set(candidates)) == count_of(candidates, count, False)
            known[kind] += len(taken)
    assert not is_exact or known == list(map(len, nodes))

    pairs = [[(0, node) for node in own] for own in nodes]
    for relation, *found in zip(relations, cols, rows, edges):
        places = places_of(pairs[relation.target], last=True)
        within, found = edges_within(relation, pairs[relation.source], places), list(zip(*found))
        assert found == within if is_exact else len(set(found) & set(within)) == len(found)


def check_adjacency(*results, rowptr, col, idx, num_neighbors, replace, **_):
    pointers, places, nodes, edges = map(listed, results)
    relation, place_of = Relation(rowptr.tolist(), col.tolist()), places_of(nodes, last=True)
    assert nodes[: len(idx)] == idx.tolist()
    assert sorted(nodes[len(idx) :]) == sorted({relation.col[x] for x in edges} - {*idx.tolist()})
    assert places == [place_of[relation.col[edge]] for edge in edges]
    assert (len(pointers), pointers[0], pointers[-1]) == (len(idx) + 1, 0, len(edges))
    for node, own in zip(nodes, map(slice, pointers, pointers[1:])):
        candidates = relation.edges_of(node)
        assert len(edges[own]) == count_of(candidates, num_neighbors, replace)
        check_draw(sorted(edges[own]), candidates, replace and num_neighbors > 0)
        assert places[own] == sorted(places[own])


def check_ego_graphs(*results, rowptr, col, idx, depth, num_neighbors, **_):
    pointers, places, nodes, edges, starts, roots = map(listed, results)
    relation, pairs = Relation(rowptr.tolist(), col.tolist()), []
    assert (len(starts), starts[0], starts[-1]) == (len(idx) + 1, 0, len(nodes))
    for batch, (root, own) in enumerate(zip(idx.tolist(), map(slice, starts, starts[1:]))):
        members = nodes[own]
        assert members == sorted(set(members))
        assert roots[batch] == own.start + members.index(root)
        # Those that it must have, and those that it may.
        sure, possible = {root}, {root}
        for _ in range(min(depth, len(relation.rowptr))):
            whole = [x for x in sure if not 0 <= num_neighbors < len(relation.edges_of(x))]
            sure |= {relation.col[edge] for node in whole for edge in relation.edges_of(node)}
            near = {relation.col[edge] for node in possible for edge in relation.edges_of(node)}
            possible |= near & set(members)
        assert sure <= set(members) == possible
        if num_neighbors >= 0:
            assert len(members) <= sum(num_neighbors**hop for hop in range(min(depth, 500) + 1))
        pairs += [(batch, node) for node in members]
    rows = [i for i in range(len(nodes)) for _ in range(pointers[i], pointers[i + 1])]
    assert list(zip(rows, places, edges)) == edges_within(relation, pairs, places_of(pairs))


def check_edges(edges, start, rowptr, count, factor, **_):
    relation, rest = Relation(rowptr.tolist(), []), iter(edges.tolist())
    for node in start.tolist():
        candidates = relation.edges_of(node)
        wanted = count if count > 0 else math.ceil(min(factor, 1) * len(candidates))
        drawn = list(itertools.islice(rest, min(wanted, len(candidates))))
        assert len(drawn) == min(wanted, len(candidates))
        check_draw(drawn, candidates, False)
    assert not list(rest)
