"""Points from the far ends of their dtypes, with exact results; and points of many coordinates."""

import math

import torch

from contract.case import ints

EPOCH = 1_700_000_000_000_000_000
LOWEST, HIGHEST = -(2**63), 2**63 - 1


def doubles(*items):
    return torch.tensor(items, dtype=torch.float64)


def stamps():
    return EPOCH + 10 * torch.arange(10)


def lines():
    """Points at 0, 1, 3, 7 and 8 steps, and the step."""
    steps = doubles(0, 1, 3, 7, 8)
    for step in 1e20, 1e-30, 2.0**124, 2.0**-149:
        yield (steps * step).float(), step
    yield (steps * 2.0**100).bfloat16(), 2.0**100
    for step in 1e200, 1e-200, 2.0**1020, 2.0**-1074:
        yield steps * step, step
    for first in EPOCH, LOWEST, HIGHEST - 8:
        yield first + steps.long(), 1


def nearly_equal_squares():
    """From the origin, the first is further by 1, which is past float64's last place."""
    return ints(2**30, 1, 2**30, 0).view(2, 2), ints(0, 0).view(1, 2)


def rankings():
    """Sources, one query, and the sources from the nearest on."""
    for line, _ in lines():
        yield line, line[4:], [4, 3, 2, 1, 0]
    yield stamps()[:, None], stamps()[5:6, None], [5, 4, 6, 3, 7, 2, 8, 1, 9, 0]
    yield ints(0, EPOCH, EPOCH + 10, EPOCH + 20), ints(EPOCH + 16), [3, 2, 1, 0]
    yield ints(HIGHEST, HIGHEST - 1, LOWEST), ints(LOWEST), [2, 1, 0]
    for dtype in torch.int64, torch.int32:
        yield *(each.to(dtype) for each in nearly_equal_squares()), [1, 0]
    yield torch.tensor([3e38, 1e38, 2e-30, 1e-30, -3e38]), torch.zeros(1), [3, 2, 1, 0, 4]
    yield doubles(1.7e308, 1e308, -1e308), doubles(-1.7e308), [2, 1, 0]
    yield doubles(2e200, 1e200, 1, 2e-200, 1e-200), doubles(0), [4, 3, 2, 1, 0]
    yield ints(EPOCH + 2, EPOCH - 1, EPOCH), doubles(EPOCH), [2, 1, 0]
    yield ints(EPOCH + 1, EPOCH, 2, 0), torch.tensor([0.75]), [3, 2, 1, 0]
    yield doubles(2e-100, -1e-100, 0.5, 1e100), ints(0), [1, 0, 2, 3]
    yield torch.tensor([3e30, 1e30]), doubles(0), [1, 0]


def knn():
    for x, y, order in rankings():
        yield dict(x=x, y=y, k=10), ([[0] * len(x), order],)
    for x in (
        doubles(1e300, 2e300, 1e-300, 1e-301, 1, 1),
        torch.tensor([1, 3e-30, 1, 1e-30, 1, 2e-30]),
    ):
        order = [1, 2, 0]
        yield dict(x=x.view(3, 2), y=torch.eye(2)[:1], k=3, cosine=True), ([[0] * 3, order],)


def nearest():
    for sources, query, order in rankings():
        yield dict(x=query, y=sources), (order[:1],)


def radius():
    def case(x, y, r, found):
        return dict(x=x, y=y, r=float(r), max_num_neighbors=32), ([[0] * len(found), found],)

    for line, step in lines():
        yield case(line, line[4:], 6 * step, [2, 3, 4])
    for dtype in torch.float32, torch.float64, torch.int64:
        points = ints(1, 0, 1).to(dtype)
        yield case(points, points[:1], 1e-200, [0, 2])
        yield case(points, points[:1], 1e200, [0, 1, 2])
    yield case(ints(0, EPOCH, EPOCH + 10, EPOCH + 21), ints(EPOCH + 10), 11, [1, 2])
    yield case(ints(LOWEST, HIGHEST), ints(LOWEST), math.inf, [0, 1])
    yield case(ints(LOWEST, HIGHEST), ints(LOWEST), 2**64, [0, 1])
    yield case(*nearly_equal_squares(), 2**30, [])
    # It lies above the root, but its square rounds to 17.
    yield case(ints(4, 1).view(1, 2), ints(0, 0).view(1, 2), math.sqrt(17), [0])


def fps():
    for line, _ in lines():
        yield dict(src=line, count=3), ([0, 4, 2],)
    yield dict(src=ints(0, EPOCH, EPOCH + 10, EPOCH + 30), count=4), ([0, 3, 1, 2],)
    yield dict(src=doubles(0, 1e-200, 3e-200, 1e200), count=4), ([0, 3, 2, 1],)
    for pairs in torch.tensor([[0.0], [0], [1], [1]]), ints(0, 0, EPOCH, EPOCH)[:, None]:
        yield dict(src=pairs, count=4), ([0, 2, 1, 3],)
    for ratio, picked in (1e-300, [0]), (1e300, [0, 2, 1]):
        yield dict(src=torch.arange(3.0), ratio=ratio), (picked,)


def grid_cluster():
    for size in ints(20), torch.tensor([20.0]), doubles(20):
        yield dict(pos=stamps(), size=size), ([i // 2 for i in range(10)],)
        beside_zero = ints(0, EPOCH - 1, EPOCH, EPOCH + 19, EPOCH + 20)
        yield dict(pos=beside_zero, size=size), ([each // 20 for each in beside_zero.tolist()],)
    yield dict(pos=ints(0, 3 * 10**9 - 1), size=torch.tensor([1e9])), ([0, 2],)
    yield dict(pos=ints(LOWEST, -2, -1, HIGHEST), size=ints(HIGHEST)), ([0, 0, 1, 2],)
    yield dict(pos=stamps()[:3], size=ints(10), start=ints(EPOCH + 19)), ([-1, 0, 0],)
    yield dict(pos=stamps()[:3], size=doubles(2.5), start=doubles(EPOCH)), ([0, 4, 8],)
    corners = dict(start=ints(EPOCH, 0), end=ints(EPOCH + 2, 1))
    yield dict(pos=ints(EPOCH + 1, 1).view(1, 2), size=ints(1, 1), **corners), ([4],)
    yield dict(pos=torch.tensor([-1e8, 0.5, 1.5]), size=torch.ones(1)), ([0, 10**8, 10**8 + 1],)
    yield dict(pos=doubles(-1e17, 0.5, 1.5), size=doubles(1)), ([0, 10**17, 10**17 + 1],)
    for top in torch.tensor([2.0**127]), doubles(2.0**1023):
        yield dict(pos=torch.cat([-top, top]), size=top), ([0, 2],)


def long_points():
    """The first is the further from the origin, but in float32 its sum never leaves 1."""
    points = torch.zeros(2, 100_000)
    points[0] = 2e-4
    points[:, 0] = torch.tensor([1, 1.001])
    return points, torch.zeros(1, 100_000)


def long_knn():
    x, y = long_points()
    yield dict(x=x, y=y, k=2)


def long_nearest():
    y, x = long_points()
    yield dict(x=x, y=y)


def long_radius():
    x, y = long_points()
    yield dict(x=x, y=y, r=1.0015)


def long_fps():
    yield dict(src=torch.cat(long_points()[::-1]), count=2)
