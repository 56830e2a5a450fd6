"""How the scatter, segment and gather ops are reached: see `growing` and the next in Case."""

import inspect
from functools import partial

from contract.case import also_in_pyg, without
from support.growing_inputs import index, pointers, rows

# Their `out` is not the op's `initial`.
OVERWRITING = {f"torch_scatter::segment_{how}_csr" for how in ("sum", "mean", "min", "max")}
OVERWRITING.add("pyg::segment_mean_csr")


def _growing(op, n):
    gathers = op.startswith("gather")
    groups = dict(indptr=pointers(n)) if op.endswith("csr") else dict(index=index(n))
    plain = dict(src=rows(n if gathers else 2 * n), **groups)
    plain.update(dict(dim=0) if op.startswith("scatter") else {})
    sized = [] if gathers or op.endswith("csr") else [dict(plain, dim_size=n + 4)]
    return [plain, *sized, dict(plain, initial=rows(2 * n if gathers else n))]


def _calls(op, function, n):
    """With the count of groups left open, given, and taken from `out`."""
    from opwheel import ops  # an oracle's process imports the Cases, and must not load the library

    takes = inspect.signature(getattr(ops, function)).parameters
    for sample in _growing(op, n):
        if "initial" in sample:
            sample["out"] = sample.pop("initial").abs()
        if sample.keys() <= takes.keys():
            yield sample


def _growing_for_upstream(op, n):
    *others, last = _growing(op, n)
    overwritten = [dict(without(last, "initial"), out=last["initial"].clone())]
    return [*others, last, *overwritten * (f"torch_scatter::{op}" in OVERWRITING)]


def reached_by(op, order, *further_functions):
    upstream = {
        name: order.replace("initial", "out") if name in OVERWRITING else order
        for name in also_in_pyg(f"torch_scatter::{op}", order)
        if name not in REACHED_BY_PYGS_MEAN["upstream"]
    }
    return dict(
        growing=partial(_growing_for_upstream, op),
        upstream=upstream,
        calls={name: partial(_calls, op, name) for name in (op, *further_functions)},
    )


REACHED_BY_PYGS_MEAN = dict(
    growing=partial(_growing, "segment_mean_coo"),
    upstream={"pyg::segment_mean_coo": "src index initial dim_size"},
)
