"""The library in a server: errors, threads, memory, and nodes that are not as they should be."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy
import onnxruntime
import pytest
import torch

from contract.case import FLOATS, INTEGERS, values
from support.onnx_nodes import LIBRARY, Node, feed_of, inputs_of, model_of, open_session, options
from support.paths import ROOT
from support.processes import output_of, run


def messages(count=9, width=4):
    index = torch.randint(count, (3 * count,))
    return dict(src=torch.randn(3 * count, width), index=index, dim=0, dim_size=count)


def extreme(op="scatter_max", threads=1):
    return Node(op, messages(), threads=threads, shapes="[dim_size,src.1],[dim_size,src.1]")


def assert_right(node, sample):
    expected = getattr(torch.ops.opwheel, node.op)(**sample)
    torch.testing.assert_close(node(sample), list(expected), rtol=0, atol=0)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_model_goes_on_after_bad_input(threads):
    node = extreme(threads=threads)
    for count in 9, 30_000:
        sample = messages(count)
        bad = dict(sample, index=torch.cat([sample["index"][1:], torch.tensor([count + 5])]))
        with pytest.raises(Exception, match=f"opwheel::scatter_max: index.*{count + 5}"):
            node(bad)
        assert_right(node, sample)


@pytest.mark.parametrize("size", [2**38, 2**59])
def test_a_model_goes_on_after_a_result_that_is_too_large(size):
    node = extreme()
    with pytest.raises(
        Exception, match=rf"opwheel::scatter_max: not enough memory .*\[{size}, 4\]"
    ):
        node(dict(messages(), dim_size=size))
    assert_right(node, messages())


def test_several_models_and_threads_at_once():
    samples = [messages(count, 8) for count in (5, 3000, 20_000)]
    ops = {op: getattr(torch.ops.opwheel, op) for op in ("scatter_max", "scatter_min")}
    expected = {op: [list(ops[op](**each)) for each in samples] for op in ops}
    shared = [extreme(op, threads) for op in ops for threads in (1, 3)]

    def serve(number):
        # Others are opened and closed meanwhile.
        node = shared[number % 4] if number % 5 else extreme(threads=2)
        if number % 7 == 0:
            with pytest.raises(Exception, match="dim_size"):
                node(dict(samples[1], dim_size=-1))
        return all(map(torch.equal, node(samples[number % 3]), expected[node.op][number % 3]))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(serve, range(180)))


def test_nodes_that_run_side_by_side():
    sample = messages(20_000)
    inputs, _ = inputs_of("scatter_sum", sample)
    model = model_of("scatter_sum", inputs, [torch.float32])
    for op in "scatter_mean", "scatter_mul":
        node, output = model.graph.node.add(), model.graph.output.add()
        node.CopyFrom(model.graph.node[0])
        output.CopyFrom(model.graph.output[0])
        node.op_type = node.output[0] = output.name = op
    given = options(threads=3)
    given.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    session = onnxruntime.InferenceSession(model.SerializeToString(), given)
    ops = (
        torch.ops.opwheel.scatter_sum,
        torch.ops.opwheel.scatter_mean,
        torch.ops.opwheel.scatter_mul,
    )
    for _ in range(10):
        actual = map(torch.from_numpy, session.run(None, feed_of(inputs)))
        assert all(map(torch.equal, actual, (op(**sample) for op in ops)))


@pytest.mark.parametrize("offset", [0, 1])
def test_an_output_that_the_caller_binds(offset):
    sample = messages(500)
    session, memory = Node("scatter_sum", sample).session, torch.full((2002,), 7.0)
    binding, feed = session.io_binding(), feed_of(inputs_of("scatter_sum", sample)[0])
    for name, array in feed.items():
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
    binding.bind_output("out0", "cpu", 0, numpy.float32, [500, 4], memory[offset:].data_ptr())
    session.run_with_iobinding(binding)
    expected = torch.full((2002,), 7.0)
    expected[offset : offset + 2000] = torch.ops.opwheel.scatter_sum(**sample).flatten()
    assert torch.equal(memory, expected)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS[:-1], ids=str)
@pytest.mark.parametrize("count", [3, 1500, 70_001])
def test_conversions_round_as_torch_s(dtype, count):
    """Sums are taken in a wider dtype, so this converts there and back."""
    src = values(dtype, 2 * count) * (1000 if dtype in FLOATS else 31)
    sample = dict(src=src, index=torch.arange(2 * count).int() // 2, initial=values(dtype, count))
    for op in "scatter_sum", "scatter_mul":
        expected = getattr(torch.ops.opwheel, op)(**sample)
        torch.testing.assert_close(Node(op, sample, threads=2)(sample), [expected], rtol=0, atol=0)


MEASURE = """
import os, sys, time, torch
import opwheel.ops
from support.onnx_nodes import Node, feed_of, inputs_of, options
loaded = options()
"""
PEAK = """
sample = dict(src=torch.ones(2, 1024), index=torch.zeros(50_000, dtype=torch.int64))
node = Node("gather_coo", sample, **({} if sys.argv[1] == "known" else dict(shapes=None)))
resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
feed, binding = feed_of(inputs_of("gather_coo", sample)[0]), node.session.io_binding()
for name, array in feed.items():
    binding.bind_cpu_input(name, array)
binding.bind_output("out0")
node.session.run_with_iobinding(binding)
peak = int(next(x for x in open("/proc/self/status") if "VmHWM" in x).split()[1]) * 1024
print(round((peak - resident) / (50_000 * 4096)))
"""
FORK = """
if os.fork():
    sys.exit(os.wait()[1] != 0)
"""
WORK = """
sample = dict(x=torch.rand(40_000, 3), y=torch.rand(40_000, 3), k=16)
node, feed = Node("knn", sample, threads=int(sys.argv[1])), feed_of(inputs_of("knn", sample)[0])
threads, own, whole = len(os.listdir("/proc/self/task")), time.thread_time(), time.process_time()
for _ in range(5):
    node.session.run(None, feed)
share = (time.thread_time() - own) / (time.process_time() - whole)
print(share < 0.9, len(os.listdir("/proc/self/task")) - threads)
"""


def measure(code, argument):
    path = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    command = sys.executable, "-c", MEASURE + code, argument
    return output_of(run(*command, PYTHONPATH=path, OMP_NUM_THREADS=1, OPENBLAS_NUM_THREADS=1))


@pytest.mark.only_on("linux")
@pytest.mark.parametrize("shape, copies", [("known", "1"), ("unknown", "2")])
def test_measured_memory_of_a_result(shape, copies):
    assert measure(PEAK, shape) == copies


@pytest.mark.only_on("linux")
@pytest.mark.parametrize("threads, shares_work", [(1, False), (2, True)])
@pytest.mark.parametrize("start", ["", FORK], ids=["alone", "in_a_child"])
def test_measured_use_of_the_session_s_threads(threads, shares_work, start):
    assert measure(start + WORK, threads) == f"{shares_work} 0"


SUM = dict(src=torch.ones(3), index=torch.tensor([0, 1, 1]), dim_size=2)
INPUTS, _ = inputs_of("scatter_sum", SUM)


@pytest.mark.parametrize(
    "changes, message",
    [
        (
            dict(domain_version=2),
            "the node is of version 2 of org.opwheel, but opwheel .* from 1 to 1",
        ),
        (dict(domain_version=None), ".*domain_version"),
        (dict(arguments=None), "the node lacks the attribute arguments"),
        (dict(arguments="src,index"), "the node has 3 inputs, but its arguments are 'src,index'"),
        (dict(arguments="src,index,top"), "the node has the argument top, which opwheel"),
        (dict(arguments="src,src,index"), "the node has 2 inputs for src, which takes 1"),
        (dict(arguments="src,dim,dim_size"), "the node lacks the argument index"),
        (dict(arguments="src,dim_size,index"), r"dim_size must be one number, .* shape \[3\]"),
        (dict(arguments="dim,index,src"), "dim must be int, but is float32"),
        (dict(shapes="?,?"), r"the node has 1 outputs, but its shapes are '\?,\?'"),
        (dict(shapes="[size]"), "expected a number or an argument"),
        (dict(shapes="[src.0"), r"expected '\]'"),
        (dict(shapes="[src.-1]"), "expected a word"),
        (dict(shapes="[src.0]"), r"the node says that output 0 has shape \[3\], but it has \[2\]"),
        (dict(dtypes=[torch.int8]), "the file says that output 0 is int8, but it is float32"),
        (dict(dtypes=[torch.int8], shapes="[2]"), "the file says that output 0 is int8, but"),
        (dict(dtypes=[torch.float32] * 2), "the node has 2 outputs, but the op gave 1"),
    ],
)
def test_a_wrong_node_is_an_error(changes, message):
    changes = {"dtypes": [torch.float32], **changes}
    model = model_of("scatter_sum", INPUTS, changes.pop("dtypes"), **changes)
    with pytest.raises(Exception, match=f"opwheel::scatter_sum: {message}"):
        open_session(model).run(None, feed_of(INPUTS))


@pytest.mark.parametrize("shapes", ["[src.7]", "[initial.0]", f"[{2**62}*src.0]", "[ dim_size ]"])
def test_a_rule_that_does_not_fit_is_passed_over(shapes):
    assert Node("scatter_sum", SUM, shapes=shapes)(SUM)[0].tolist() == [1, 2]


def test_a_dtype_that_no_op_takes():
    model = model_of("scatter_sum", INPUTS, [torch.float32])
    model.graph.input[1].type.tensor_type.elem_type = 12
    with pytest.raises(Exception, match=r"scatter_sum: index must be .* an unsupported dtype"):
        open_session(model).run(None, {**feed_of(INPUTS), "in1": numpy.zeros(3, "uint32")})


def test_the_library_outlives_the_options_that_loaded_it():
    first = Node("scatter_sum", SUM)
    for _ in range(3):
        onnxruntime.SessionOptions().register_custom_ops_library(LIBRARY)
    assert first(SUM)[0].tolist() == Node("scatter_sum", SUM)(SUM)[0].tolist() == [1, 2]
