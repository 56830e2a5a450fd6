"""Users' ops and autograd Functions, under both exporters."""

from pathlib import Path

import pytest
import torch

import opwheel
from opwheel import ops
from opwheel.onnx import ExportError, _catalog, register
from support.calling import Calling
from support.exporting import each_exporter, export

library = torch.library.Library("onnx_tests", "FRAGMENT")
library.define("top(Tensor x, SymInt k, *, bool largest=True) -> (Tensor, Tensor)")
library.impl("top", lambda x, k, largest=True: tuple(x.topk(k, largest=largest)), "CPU")
library.define("repeated(Tensor x, int[] counts) -> Tensor")
library.impl("repeated", lambda x, counts: x.repeat(counts), "CPU")
library.define("blend(Tensor[] parts, Tensor? bias, float scale, str how) -> Tensor")
library.impl("blend", lambda parts, bias, scale, how: sum(parts) * scale, "CPU")


@pytest.fixture(autouse=True)
def own_registrations():
    yield
    _catalog.USER_OPS.clear()
    _catalog.USER_FUNCTIONS.clear()


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    source = Path(__file__).with_name("custom_add.cpp").read_text()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPWHEEL_CACHE", str(tmp_path_factory.mktemp("cache")))
        return opwheel.load_inline("custom_add", source, no_implicit_headers=True).module


def check(model, dynamo, arity=1, **options):
    """Gives the graph's operators, less those that only hold or move values."""
    exported = export(model, [torch.randn(3, 4) for _ in range(arity)], dynamo, **options)
    others = [torch.randn(7, 5) * 3 for _ in range(arity)]
    expected = model(*others)
    expected = list(expected) if isinstance(expected, tuple) else [expected]
    torch.testing.assert_close(exported(*others), expected)
    return [each for each in exported.operators if each not in ("Constant", "Identity")]


@each_exporter
def test_inline_cpp_op(dynamo, extension):
    @register("custom_namespace::custom_add")
    def custom_add(g, first, second):
        return g.op("Add", first, second)

    assert check(torch.ops.custom_namespace.custom_add, dynamo, 2) == ["Add"]
    assert check(lambda x, y: extension.custom_add(x, y).relu(), dynamo, 2) == ["Add", "Relu"]


def through_numpy(function, x):
    """No exporter can follow this."""
    return torch.from_numpy(function(x.detach().numpy()))


class Clip(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, low, high):
        ctx.save_for_backward(x)
        return through_numpy(lambda array: array.clip(low, high), x)

    @staticmethod
    def symbolic(g, x, low, high):
        bounds = [g.op("Constant", value_t=torch.tensor(each)) for each in (low, high)]
        return g.op("Clip", x, *bounds).setType(x.type())


bound_early = Clip.apply


@each_exporter
def test_function_with_a_symbolic_method(dynamo):
    assert check(lambda x: Clip.apply(x, -0.5, 1.0), dynamo) == ["Clip"]
    assert check(lambda x: bound_early(x.exp(), 0.5, 2.0), dynamo) == ["Exp", "Clip"]


@each_exporter
def test_function_that_is_defined_during_the_export(dynamo):
    def model(x):
        class Late(Clip):
            @staticmethod
            def forward(ctx, x, low, high):
                return x.abs() * 0 + x.clamp(low, high)

        return Late.apply(x, 0.0, 1.0)

    assert check(model, dynamo) == ["Clip"]


class PlainClip(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, low):
        return torch.where(x < low, low, x)


class PlainRelu(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x * (x > 0)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output)


@each_exporter
def test_functions_mapped_by_class(dynamo):
    before = [dict(vars(each)) for each in (PlainClip, PlainRelu, Clip, torch.autograd.Function)]
    register(PlainClip)(lambda g, x, low: g.op("Clip", x, low))
    register(PlainRelu)(lambda g, x: g.op("Relu", x))

    def model(x):
        return PlainRelu.apply(PlainClip.apply(x, -2).sin())

    assert check(model, dynamo) == ["Clip", "Sin", "Relu"]
    assert before == [dict(vars(x)) for x in (PlainClip, PlainRelu, Clip, torch.autograd.Function)]


@each_exporter
def test_function_in_a_model_with_parameters(dynamo):
    class Model(Calling):
        def __init__(self):
            super().__init__(lambda x: Clip.apply(x * self.weight, 0.0, 1.0) + self.weight)
            self.weight = torch.nn.Parameter(torch.tensor(2.0))

    assert check(Model().eval(), dynamo) == ["Mul", "Clip", "Add"]


@each_exporter
def test_sizes_keywords_and_several_results(dynamo):
    @register(torch.ops.onnx_tests.top)
    def top(g, x, k, largest):
        count = g.op("Unsqueeze", k, [0])
        return g.op("TopK", x, count, largest=largest, outputs=2)

    assert "TopK" in check(
        lambda x: torch.ops.onnx_tests.top(x, x.size(0) - 2, largest=False), dynamo
    )


@each_exporter
def test_lists_none_floats_and_strings(dynamo):
    @register(torch.ops.onnx_tests.blend.default)
    def blend(g, parts, bias, scale, how):
        assert (bias, scale) == (None, 0.1)
        return g.op(how, *parts) * scale

    operators = check(lambda *x: torch.ops.onnx_tests.blend(x, None, 0.1, "Sum"), dynamo, 2)
    assert operators == ["Sum", "Mul"]


@each_exporter
def test_operator_of_another_domain(dynamo):
    """onnxruntime has this one, but ONNX knows nothing of its result."""

    class Gelu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return torch.nn.functional.gelu(x)

        @staticmethod
        def symbolic(g, x):
            return g.op("com.microsoft::Gelu", x).setType(x.type())

    operators = check(lambda x: Gelu.apply(x).sum(-1), dynamo, domains={"", "com.microsoft"})
    assert operators == ["Gelu", "ReduceSum"]


@each_exporter
def test_one_of_our_ops_can_be_given_another_form(dynamo):
    register("opwheel::softmax_csr")(lambda g, src, ptr, dim: g.op("Softmax", src, axis=dim))

    def model(x):
        ptr = torch.arange(2) * x.size(0)
        return ops.softmax_csr(x, ptr), torch.ops.pyg.softmax_csr(x + 1, ptr)

    assert check(model, dynamo).count("Softmax") == 2


@each_exporter
def test_ours_comes_before_a_translation_of_torch_s_own(dynamo):
    """As for torchvision's ops, where that is installed."""
    register("aten::relu")(lambda g, x: g.op("LeakyRelu", x, alpha=0))
    assert check(torch.relu, dynamo) == ["LeakyRelu"]


@each_exporter
@pytest.mark.parametrize(
    "translation, message",
    [
        (lambda g, x, low: g.op("Clipp", x), r"opset \d+ has no operator Clipp"),
        (lambda g, x, low: g.op("Clip", x, min_f=low), "Clip has no attribute min"),
        (lambda g, x, low: None, "its translation must return Values, but gave None"),
    ],
)
def test_a_faulty_translation_is_never_passed_over(dynamo, translation, message):
    register(PlainClip)(translation)
    with pytest.raises(ExportError, match=f"Cannot export PlainClip to ONNX: {message}"):
        check(lambda x: PlainClip.apply(x, 0.0), dynamo)


@pytest.mark.parametrize("target", ["custom_add", torch.nn.ReLU, PlainClip.apply])
def test_bad_target(target):
    with pytest.raises(TypeError, match="register: target must be 'namespace::op'"):
        register(target)


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor=2.0):
        return (x * factor,)


class Thrice(Twice):
    @staticmethod
    def forward(ctx, x):
        return (x * 3,)


@each_exporter
def test_defaults_a_tuple_of_one_and_a_subclass_that_differs(dynamo):
    register(Twice)(lambda g, x, factor: g.op("Where", x == 0, 0, 1 / (1 / x) * factor))
    assert check(lambda x: Twice.apply(x)[0] + Thrice.apply(x)[0], dynamo).count("Where") == 1


@each_exporter
def test_dtypes_are_promoted(dynamo):
    class Scaled(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * x.size(0) + x.long() * 0.5)

    register(Scaled)(lambda g, x: x * x.size(0) + x.to(torch.int64) * 0.5)
    assert "Cast" in check(Scaled.apply, dynamo)


@each_exporter
def test_sizes_in_a_list(dynamo):
    repeated = torch.ops.onnx_tests.repeated.default

    @register(repeated)
    def tile(g, x, counts):
        return g.op(
            "Tile", x, g.op("Concat", g.op("Unsqueeze", counts[0], [0]), counts[1:], axis=0)
        )

    assert "Tile" in check(lambda x: repeated(x, [x.size(0), 2]), dynamo)


@torch.library.custom_op("onnx_tests::double", mutates_args=["x"])
def double(x: torch.Tensor) -> torch.Tensor:
    return x.mul_(2).clone()


@each_exporter
def test_an_op_that_writes_is_refused(dynamo):
    register(double)(lambda g, x: x * 2)
    with pytest.raises(ExportError, match="onnx_tests::double to ONNX: it writes to an argument"):
        check(lambda x: double(x) + x, dynamo)


@pytest.mark.parametrize(
    "forward, message",
    [
        (lambda ctx, x: ctx.mark_dirty(x) or x.mul_(2), "it writes to an argument"),
        (lambda ctx, x: (x * 2, None), "each of its results must be a tensor"),
        (lambda ctx, x: (x * 2, x + 1), "it has 2 results, but its translation gave 1"),
    ],
)
def test_a_function_that_its_translation_cannot_stand_for(forward, message):
    function = type("Odd", (torch.autograd.Function,), {"forward": staticmethod(forward)})
    register(function)(lambda g, x: x * 2)
    with pytest.raises(ExportError, match=f"Odd to ONNX: {message}"):
        check(lambda x: function.apply(x + 1)[0], True)
