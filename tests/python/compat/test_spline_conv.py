import pytest
import torch
from torch_spline_conv import spline_conv

from support import torchscript

# Node 0 hears of 1 and 2, node 1 of 0, and node 2 of none.
EDGES = torch.tensor([[0, 0, 1], [1, 2, 0]])
KERNEL = torch.tensor([2]), torch.tensor([1], dtype=torch.uint8)


def inputs():
    shapes = (3, 4), (3, 1), (2, 4, 5), (4, 5), (5,)
    return [torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("scripted", [False, True])
@pytest.mark.parametrize("norm", [False, True])
def test_two_control_points_blend_two_matrices(norm, scripted):
    x, pseudo, weight, root, bias = inputs()
    expected = x @ root + bias
    for (i, j), u in zip(EDGES.T.tolist(), pseudo):
        message = x[j] @ ((1 - u) * weight[0] + u * weight[1])
        expected[i] += message / (2 if norm and i == 0 else 1)
    function = torchscript.script(spline_conv) if scripted else spline_conv
    found = function(x, EDGES, pseudo, weight, *KERNEL, 1, norm, root, bias)
    torch.testing.assert_close(found, expected)


def test_gradients():
    def convolve(x, pseudo, weight, root, bias):
        return spline_conv(x, EDGES, pseudo, weight, *KERNEL, root_weight=root, bias=bias)

    assert torch.autograd.gradcheck(convolve, inputs())


def test_vectors_count_as_one_column():
    x, pseudo, weight = torch.rand(3), torch.rand(3), torch.rand(2, 1, 5)
    expected = spline_conv(x[:, None], EDGES, pseudo[:, None], weight, *KERNEL)
    assert torch.equal(spline_conv(x, EDGES, pseudo, weight, *KERNEL), expected)


def test_edges_as_rows_are_refused():
    x, pseudo, weight, *_ = inputs()
    with pytest.raises(ValueError, match=r"spline_conv: edge_index .* has shape \[3, 2\]"):
        spline_conv(x, EDGES.T, pseudo, weight, *KERNEL)
