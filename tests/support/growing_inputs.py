"""Random inputs whose sizes all grow with `n`."""

import torch


def index(n):
    """Sorted, with 2 * n members in at most n groups."""
    return torch.randint(n, (2 * n,)).sort().values


def pointers(n):
    return torch.searchsorted(index(n), torch.arange(n + 1))


def columns(n):
    return torch.randint(n, (2 * n,))


def graph(n):
    return dict(rowptr=pointers(n), col=columns(n))


def edges(n):
    return columns(n), columns(n)


def rows(count):
    return torch.randn(count, 3)


def boxes(count):
    corner = torch.rand(count, 2) * 6
    return torch.cat([corner, corner + 1 + torch.rand(count, 2) * 5], 1)


def rotated(count):
    return torch.cat([boxes(count), torch.rand(count, 1) * 90], 1)


def rois(count):
    return torch.cat([torch.randint(2, (count, 1)), boxes(count)], 1)


def rotated_rois(count):
    return torch.cat([torch.randint(2, (count, 1)), rotated(count)], 1)


def image(n, channels=8):
    return torch.randn(2, channels, n + 2, n + 5)


def clouds(count):
    return torch.randint(3, (count,)).sort().values
