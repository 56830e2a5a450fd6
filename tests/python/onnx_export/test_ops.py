"""Each op that has a lowering, on the contract's samples.

Samples that differ only in values and sizes form a kind. It is exported once, and run on each.
All kinds of an op share one model, since an export takes seconds.
"""

import itertools
from collections import defaultdict

import pytest
import torch

from contract.all_cases import CASES
from contract.case import as_tuple
from contract.running import assert_matches
from opwheel.onnx._lowerings import LOWERINGS, arrays
from support.calls import first_dtype
from support.exporting import each_exporter, export

# test_native_ops.py has the one that takes lists.
EXPORTED = [x for x in CASES if f"opwheel::{x.op}" in LOWERINGS and x.op != "grouped_matmul"]
# These are passed as the size of a tensor, as models do.
SIZES = "dim_size", "size", "count", "rows", "columns", "k", "max_num_neighbors"
SIZES += "stride_h", "stride_w", "pad_h", "pad_w", "dilation_h", "dilation_w"
SIZES += "image_height", "image_width"
# Every branch on the dtype is reached by one of these. NumPy has no bfloat16.
OTHER_DTYPES = torch.float64, torch.float16, torch.int64, torch.int8, torch.bool


def as_tensors(sample):
    """A size becomes an empty tensor of that many rows."""
    sizes = {name: sample[name] for name in SIZES if sample.get(name) is not None}
    tensors = {name: value for name, value in sample.items() if torch.is_tensor(value)}
    return {**tensors, **{name: torch.empty(size, 0) for name, size in sizes.items()}}


def kind_of(sample):
    tensors = as_tensors(sample)
    return tuple(
        (name, (tensors[name].dtype, tensors[name].dim()) if name in tensors else value)
        for name, value in sample.items()
    )


def shapes_of(sample):
    return [each.shape for each in as_tensors(sample).values()]


def call(case, sample, tensors):
    given = dict(zip(as_tensors(sample), tensors))
    given.update({name: given[name].size(0) for name in SIZES if name in given})
    return as_tuple(getattr(torch.ops.opwheel, case.op)(**{**sample, **given}))


def is_supported(case, sample):
    """ONNX's pooling operators take no map without pixels, and no grid without bins."""
    if "rois" in sample:
        return sample["input"].shape[1:].numel() and sample["pooled_height"]
    return True


def kinds_of(case):
    kinds = defaultdict(list)
    main = first_dtype(case)
    # Twice, so that no kind runs on the traced values alone.
    for sample in *case.samples(main), *case.samples(main):
        if is_supported(case, sample):
            kinds[kind_of(sample)].append(sample)
    for dtype in [each for each in OTHER_DTYPES if each in case.dtypes and each != main]:
        samples = [each for each in case.samples(dtype) if is_supported(case, each)]
        wanted = {kind_of(samples[0]), kind_of(samples[-1] if case.op == "knn" else samples[2])}
        for sample in samples:
            if kind_of(sample) in wanted:
                kinds[kind_of(sample)].append(sample)
    return list(kinds.values())


def example(samples, dynamo):
    tensors = as_tensors(samples[0]).values()
    if not dynamo:
        return [each.clone() for each in tensors]
    # torch.export reads no values, and takes a size of 0 or 1 for fixed.
    return [each.new_zeros([41, 5, 3, 2, 2, 2][: each.dim()]) for each in tensors]


def model_of(case, kinds):
    def model(*tensors):
        rest = iter(tensors)
        return [
            result
            for first, *_ in kinds
            for result in call(case, first, [next(rest) for _ in as_tensors(first)])
        ]

    return model


def assert_same_results(case, exported, model, samples):
    tensors = list(itertools.chain(*(as_tensors(each).values() for each in samples)))
    actual, expected = exported(*tensors), model(*tensors)
    assert [each.dtype for each in actual] == [each.dtype for each in expected]
    for ours, eager in zip(actual, expected):
        assert_matches(case, ours, eager)


each_case = pytest.mark.parametrize("case", EXPORTED, ids=lambda case: case.op)


@each_exporter
@each_case
def test_matches_eager_at_every_size(case, dynamo, monkeypatch):
    # So that the larger samples take several chunks.
    monkeypatch.setattr(arrays, "_CHUNK_ELEMENTS", 50)
    kinds = kinds_of(case)
    if dynamo:
        # It runs the same lowerings, but takes a second for each kind. These have the most sizes.
        kinds = sorted(kinds, key=len)[-2:]
    model = model_of(case, kinds)
    exported = export(model, [x for kind in kinds for x in example(kind, dynamo)], dynamo)
    for turn in range(max(map(len, kinds))):
        assert_same_results(case, exported, model, [kind[turn % len(kind)] for kind in kinds])


@each_exporter
@each_case
def test_matches_eager_at_fixed_sizes(case, dynamo, monkeypatch):
    """Both exporters fold what they take for constant, and here that is every size."""
    monkeypatch.setattr(arrays, "_CHUNK_ELEMENTS", 50)
    dtype = first_dtype(case)
    pairs = [
        pair
        for pair in zip(case.samples(dtype), case.samples(dtype))
        if is_supported(case, pair[0]) and shapes_of(pair[0]) == shapes_of(pair[1])
    ]
    pairs.sort(key=lambda pair: sum(map(torch.numel, as_tensors(pair[0]).values())))
    pairs = pairs[-1:] if dynamo else [pairs[0], pairs[len(pairs) // 2], pairs[-1]]
    model = model_of(case, pairs)
    tensors = [x.clone() for first, _ in pairs for x in as_tensors(first).values()]
    exported = export(model, tensors, dynamo, fixed=True)
    assert_same_results(case, exported, model, [second for _, second in pairs])
