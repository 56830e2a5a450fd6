import pytest
import torch
from torch_geometric import loader as loaders
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE
from torch_geometric.transforms import ToSparseTensor
from torch_geometric.utils import degree, k_hop_subgraph, subgraph, to_undirected

from .graphs import graph, pairs, papers_and_authors


def assert_is_part_of(data, batch):
    assert batch.num_edges > 0
    assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
    assert torch.equal(batch.x, data.x[batch.n_id])


def assert_is_hetero_part_of(data, batch):
    for kind in data.edge_types:
        sources, targets = batch[kind].edge_index
        found = torch.stack([batch[kind[0]].n_id[sources], batch[kind[2]].n_id[targets]])
        assert found.size(1) > 0
        assert torch.equal(found, data[kind].edge_index[:, batch[kind].e_id])


def assert_is_induced(data, nodes, edge_index):
    assert pairs(nodes[edge_index]) == pairs(subgraph(nodes, data.edge_index)[0])


@pytest.mark.parametrize("workers", [0, 2])
def test_neighbor_loader_takes_as_many_as_asked(workers):
    data, seeds = graph(), []
    available = degree(data.edge_index[1], 60)
    for batch in loaders.NeighborLoader(data, [3, 2], batch_size=16, num_workers=workers):
        assert_is_part_of(data, batch)
        seeds += batch.n_id[: batch.batch_size].tolist()
        taken = degree(batch.edge_index[1], batch.num_nodes)[: batch.batch_size]
        assert torch.equal(taken, available[batch.input_id].clamp(max=3))
    assert seeds == list(range(60))


@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_model_gives_the_same_on_whole_neighborhoods(as_matrix):
    data, model = graph(), GraphSAGE(8, 8, 2)
    expected = model(data.x, data.edge_index)
    source = ToSparseTensor()(data) if as_matrix else data
    for batch in loaders.NeighborLoader(source, [-1, -1], batch_size=25):
        found = model(batch.x, batch.adj_t if as_matrix else batch.edge_index)
        torch.testing.assert_close(found[: batch.batch_size], expected[batch.input_id])


def test_the_seed_decides_the_batches():
    loader = loaders.NeighborLoader(graph(), [2, 2], batch_size=30)

    def epoch(seed):
        torch.manual_seed(seed)
        return [batch.e_id.tolist() for batch in loader]

    assert epoch(1) == epoch(1) != epoch(2)


def test_induced_batches():
    data = graph()
    batch = next(iter(loaders.NeighborLoader(data, [2], batch_size=5, subgraph_type="induced")))
    assert_is_induced(data, batch.n_id, batch.edge_index)


def test_weighted_batches_keep_to_the_edges_that_weigh():
    data = graph()
    data.weight = (torch.arange(data.num_edges) % 4 > 0).float()
    plenty = (degree(data.edge_index[1, data.weight > 0], 60) > 2).nonzero().flatten()
    loader = loaders.NeighborLoader(data, [2], plenty, weight_attr="weight", batch_size=60)
    (batch,) = loader
    assert batch.weight.tolist() == [1] * 2 * len(plenty)


@pytest.mark.parametrize("of", ["nodes", "edges"])
def test_temporal_batches_see_no_future(of):
    data, now = graph(), torch.randint(30, 70, (60,))
    data.time = torch.randint(100, (60 if of == "nodes" else data.num_edges,))
    options = dict(time_attr="time", input_nodes=torch.arange(60), input_time=now, batch_size=60)
    (batch,) = loaders.NeighborLoader(data, [-1], **options)
    assert_is_part_of(data, batch)
    times = data.time[data.edge_index[0]] if of == "nodes" else data.time
    (past,) = torch.where(times <= now[data.edge_index[1]])
    assert sorted(batch.e_id.tolist()) == past.tolist()


def test_hetero_neighbor_loader():
    data = papers_and_authors()
    for batch in loaders.NeighborLoader(data, [3, 3], input_nodes="paper", batch_size=20):
        assert_is_hetero_part_of(data, batch)
        assert torch.equal(batch["paper"].n_id[:20], batch["paper"].input_id)


def test_link_neighbor_loader():
    data = graph()
    batch = next(iter(loaders.LinkNeighborLoader(data, [2, 2], batch_size=8, neg_sampling_ratio=1)))
    assert_is_part_of(data, batch)
    assert batch.edge_label.tolist() == [1] * 8 + [0] * 8
    assert torch.equal(batch.n_id[batch.edge_label_index[:, :8]], data.edge_index[:, :8])


def test_hetero_link_neighbor_loader():
    data, kind = papers_and_authors(), ("author", "writes", "paper")
    loader = loaders.LinkNeighborLoader(data, [3, 3], edge_label_index=kind, batch_size=8)
    batch = next(iter(loader))
    assert_is_hetero_part_of(data, batch)
    authors = batch["author"].n_id[batch[kind].edge_label_index[0]]
    assert torch.equal(authors, data[kind].edge_index[0, :8])


def test_hgt_loader_keeps_to_its_budget():
    data = papers_and_authors()
    for batch in loaders.HGTLoader(data, [6, 6], input_nodes="paper", batch_size=10):
        assert_is_hetero_part_of(data, batch)
        assert batch["paper"].num_nodes == 10 + 12 and batch["author"].num_nodes == 12


def test_shadow_gives_each_root_its_neighborhood():
    data = graph(n_id=torch.arange(60))
    data.edge_index = to_undirected(data.edge_index)
    batch = next(iter(loaders.ShaDowKHopSampler(data, depth=1, num_neighbors=-1, batch_size=4)))
    assert batch.n_id[batch.root_n_id].tolist() == [0, 1, 2, 3]
    for root in range(4):
        nodes, edges, *_ = k_hop_subgraph(root, 1, data.edge_index)
        assert batch.n_id[batch.batch == root].sort()[0].tolist() == nodes.tolist()
        own = batch.edge_index[:, batch.batch[batch.edge_index[0]] == root]
        assert pairs(batch.n_id[own]) == pairs(edges)


@pytest.mark.parametrize(
    "sampler, options",
    [
        (loaders.GraphSAINTNodeSampler, {}),
        (loaders.GraphSAINTEdgeSampler, {}),
        (loaders.GraphSAINTRandomWalkSampler, dict(walk_length=2)),
    ],
)
def test_graph_saint(sampler, options):
    data = graph(n_id=torch.arange(60))
    batches = list(sampler(data, 10, num_steps=3, sample_coverage=2, log=False, **options))
    assert len(batches) == 3
    for batch in batches:
        assert_is_induced(data, batch.n_id, batch.edge_index)


def test_cluster_data_finds_planted_groups():
    group = torch.randperm(60) % 3
    edges = (group[:, None] == group).fill_diagonal_(False).nonzero().T
    data = Data(edge_index=edges, group=group, num_nodes=60)
    parts = list(loaders.ClusterLoader(loaders.ClusterData(data, 3, log=False)))
    assert sorted(part.group.tolist() for part in parts) == [[each] * 20 for each in range(3)]


def test_the_older_neighbor_sampler():
    data = graph()
    _, nodes, hop = next(iter(loaders.NeighborSampler(data.edge_index, [3], batch_size=5)))
    assert hop.size[1] == 5 and 0 < len(hop.e_id) <= 15
    assert torch.equal(nodes[hop.edge_index], data.edge_index[:, hop.e_id])
