"""Stores an export with native=True: `python -m stored.store_onnx FOLDER`, in tests/.

Run it once for a new version of the domain. The files of a released one never change.
"""

import sys
from pathlib import Path

import numpy
import torch
from torch.utils._pytree import tree_leaves

import opwheel.onnx
from contract.all_cases import CASES
from contract.case import tensors_in, with_tensors
from support.calling import Calling
from support.calls import first_dtype


def one_sample_of(case):
    """The smallest that is not empty."""
    samples = [x for x in case.samples(first_dtype(case)) if all(map(torch.numel, tensors_in(x)))]
    return min(
        samples or case.samples(first_dtype(case)),
        key=lambda x: sum(map(torch.numel, tensors_in(x))),
    )


def main(folder):
    opwheel.load()
    torch.manual_seed(0)
    cases = [each for each in CASES if "backward" not in each.op]
    samples = list(map(one_sample_of, cases))

    def by_op(*tensors):
        rest = iter(tensors)
        for case, sample in zip(cases, samples):
            results = getattr(torch.ops.opwheel, case.op)(**with_tensors(sample, rest))
            yield case, [each for each in tree_leaves(results) if each is not None]

    def model(*tensors):
        return [each for _, results in by_op(*tensors) for each in results]

    inputs = {f"in{i}": x.clone() for i, x in enumerate(tensors_in(samples))}
    # A later release may draw other numbers.
    outputs = {
        f"{'random' if case.seed else 'exact'}.{case.op}.{i}": torch.as_tensor(result)
        for case, results in by_op(*inputs.values())
        for i, result in enumerate(results)
    }
    named = {**inputs, **outputs}
    axes = {name: {d: f"{name}_{d}" for d in range(x.dim())} for name, x in named.items()}
    names = dict(input_names=list(inputs), output_names=list(outputs), dynamic_axes=axes)
    folder.mkdir(parents=True)
    arguments = Calling(model).eval(), tuple(inputs.values()), folder / "model.onnx"
    opwheel.onnx.export(*arguments, dynamo=False, native=True, opset_version=18, **names)
    numpy.savez_compressed(folder / "values.npz", **{k: x.numpy() for k, x in named.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
