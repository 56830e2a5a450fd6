"""The scatter family, one member at a time."""

import math

import torch


def broadcast(index, shape, dim):
    if index.dim() == 1:
        index = index.reshape([1] * dim + [len(index)])
    return index.reshape([*index.shape] + [1] * (len(shape) - index.dim())).expand(shape)


def resized(shape, dim, size):
    return (*shape[:dim], size, *shape[dim + 1 :])


def reduce_members(reduce, src, index, dim, groups, initial=None, rounding="trunc"):
    """`index` is shaped like `src`; members that it puts in group `groups` are left out."""
    members, shape = src.size(dim), resized(src.shape, dim, groups + 1)
    start = {"mul": 1, "min": math.inf, "max": -math.inf}.get(reduce, 0)
    out = torch.full(shape, start if src.is_floating_point() or reduce == "mul" else 0).to(src)
    if initial is not None:
        out.narrow(dim, 0, groups).copy_(initial)
    arg, count = torch.full(shape, members), torch.zeros(shape, dtype=torch.int64)

    for member in range(members):
        at, value = index.narrow(dim, member, 1), src.narrow(dim, member, 1)
        so_far, seen = out.gather(dim, at), count.gather(dim, at)
        if reduce in ("min", "max"):
            wins = value < so_far if reduce == "min" else value > so_far
            if initial is None and not src.is_floating_point():
                wins |= seen == 0
            out = out.scatter(dim, at, torch.where(wins, value, so_far))
            arg.scatter_(dim, at, arg.gather(dim, at).masked_fill(wins, member))
        else:
            out = out.scatter(dim, at, so_far * value if reduce == "mul" else so_far + value)
        count.scatter_(dim, at, seen + 1)

    out, arg, count = (each.narrow(dim, 0, groups) for each in (out, arg, count))
    if reduce in ("min", "max"):
        return (out.masked_fill(arg == members, 0) if initial is None else out), arg
    if reduce == "mean":
        mode = None if src.is_floating_point() or src.is_complex() else rounding
        return torch.div(out, count.clamp(min=1), rounding_mode=mode)
    return out


def scatter(reduce, src, index, dim=-1, initial=None, dim_size=None, rounding="floor"):
    dim %= src.dim()
    if initial is not None:
        dim_size = initial.size(dim)
    elif dim_size is None:
        dim_size = int(index.max()) + 1 if index.numel() else 0
    index = broadcast(index, src.shape, dim)
    return reduce_members(reduce, src, index, dim, dim_size, initial, rounding)


def segment_coo(reduce, src, index, initial=None, dim_size=None):
    return scatter(reduce, src, index, index.dim() - 1, initial, dim_size, "trunc")


def mean_or_initial(src, index, initial=None, dim_size=None):
    if initial is None:
        return segment_coo("mean", src, index, None, dim_size)
    groups = initial.size(index.dim() - 1)
    sizes = segment_coo("sum", torch.ones(src.shape), index, None, groups)
    return torch.where(sizes == 0, initial, segment_coo("mean", src, index, None, groups))


def segment_of_each_member(indptr, shape):
    """A member of no segment gets the count of segments."""
    dim, groups = indptr.dim() - 1, indptr.size(-1) - 1
    passed = (indptr.unsqueeze(-2) <= torch.arange(shape[dim]).unsqueeze(-1)).sum(-1)
    return broadcast((passed - 1).masked_fill(passed == 0, groups), shape, dim)


def last_pointer(indptr):
    return int(indptr.max()) if indptr.numel() else 0


def segment_csr(reduce, src, indptr, initial=None):
    index, groups = segment_of_each_member(indptr, src.shape), max(indptr.size(-1) - 1, 0)
    return reduce_members(reduce, src, index, indptr.dim() - 1, groups, initial)


def spread(src, index, dim, mean):
    """`index` is shaped like the result, which is 0 where it is past the end of `src`."""
    padded = torch.cat([src, src.new_zeros(resized(src.shape, dim, 1))], dim)
    if mean:
        sizes = index.new_zeros(padded.shape).scatter_add(dim, index, torch.ones_like(index))
        padded = padded / sizes.clamp(min=1)
    return padded.gather(dim, index)


def gather(src, index, dim, size, mean):
    dim %= src.dim()
    if size is None:
        size = [*index.shape, *[1] * src.dim()][0 if index.dim() == 1 else dim]
    return spread(src, broadcast(index, resized(src.shape, dim, size), dim), dim, mean)


def gather_coo(src, index):
    return gather(src, index, index.dim() - 1, index.size(-1), False)


def gather_csr_sized(src, indptr, size, mean):
    dim = indptr.dim() - 1
    return spread(src, segment_of_each_member(indptr, resized(src.shape, dim, size)), dim, mean)


def gather_csr(src, indptr, initial=None):
    if initial is None:
        return gather_csr_sized(src, indptr, last_pointer(indptr), False)
    size = initial.size(indptr.dim() - 1)
    covered = gather_csr_sized(torch.ones_like(src), indptr, size, False) == 1
    return torch.where(covered, gather_csr_sized(src, indptr, size, False), initial)


def read_winners(src, arg, dim):
    return spread(src, arg, dim % src.dim(), False)


def write_winners(src, arg, dim, size):
    return reduce_members("sum", src, arg, dim % src.dim(), size)


def product_of_others(src, index, dim, tangent, dim_size=None):
    assert tangent is None, "gradcheck covers the form with a tangent"
    dim %= src.dim()
    index = broadcast(index, src.shape, dim)
    rows = []
    for member in range(src.size(dim)):
        others = (index == index.narrow(dim, member, 1)).index_fill(
            dim, torch.tensor(member), False
        )
        product = torch.where(others, src, torch.ones_like(src)).prod(dim, keepdim=True)
        rows.append(product)
    return torch.cat(rows, dim) if rows else src
