"""transformers after accelerate()."""

import contextlib
import importlib
import pickle
from pathlib import Path
from unittest import mock

import pytest
import torch
import transformers
from transformers.models.mask2former.modeling_mask2former import (
    multi_scale_deformable_attention as attend,
)

import opwheel
from contract.attention_cases import OPERANDS, attention
from opwheel._accelerate import transformers as ours
from support.processes import output_of, run_python

from . import models

BOTH_PASSES = {"ms_deform_attn", "_ms_deform_attn_backward"}
NEWER = [
    pytest.param(each, marks=pytest.mark.newer_transformers)
    for each in (models.rt_detr_v2, models.d_fine)
]
DETECTORS = [models.deformable_detr, models.rt_detr, models.grounding_dino, models.mask2former]


def observed(work, context):
    torch.manual_seed(1)
    with context, torch.autograd.profiler.profile() as profile:
        results = work()
    names = {event.name for event in profile.function_events}
    return results, {name[9:] for name in names if name.startswith("opwheel::")}


def before_and_after(work):
    """The results of transformers' own code and of ours, and the ops that ours reached."""
    expected, before = observed(work, mock.patch.object(ours, "_attend", return_value=None))
    assert not before
    return expected, *observed(work, contextlib.nullcontext())


def assert_unchanged(work):
    expected, found, reached = before_and_after(work)
    torch.testing.assert_close(found, expected, equal_nan=True)
    return reached


def outputs_and_gradients(model, others):
    image = torch.rand(models.IMAGE)
    outputs = model(pixel_values=image, **others)
    names = "logits", "pred_boxes", "class_queries_logits", "masks_queries_logits"
    results = {name: outputs[name] for name in names if name in outputs}
    # Grounding DINO pads its logits with -inf.
    loss = sum((x.nan_to_num(neginf=0) * torch.randn_like(x)).sum() for x in results.values())
    learned = {name: x for name, x in model.named_parameters() if x.requires_grad}
    grads = torch.autograd.grad(loss, list(learned.values()), allow_unused=True)
    return {**results, **{name: x for name, x in zip(learned, grads) if x is not None}}


@pytest.mark.parametrize("make", [*DETECTORS, *NEWER])
@pytest.mark.parametrize("is_untrained", [True, False], ids=["as made", "moved"])
def test_outputs_and_gradients(make, is_untrained):
    """As it is made, a model has its samples on the pixels, where their gradients jump."""
    model, others = make()
    with torch.no_grad():
        for each in [] if is_untrained else model.parameters():
            each += 0.05 * torch.randn_like(each)
    expected, found, reached = before_and_after(lambda: outputs_and_gradients(model.eval(), others))
    assert reached == BOTH_PASSES
    assert found.keys() == expected.keys()
    assert any("sampling_offsets" in name and x.any() for name, x in found.items())
    # A gradient that should be 0 is the rounding of the others.
    floor = 1e-6 * max(x.nan_to_num(neginf=0).abs().max() for x in expected.values())
    for name, theirs in expected.items():
        atol = (1e-4 * theirs.nan_to_num(neginf=0).abs().max() + floor).item()
        torch.testing.assert_close(found[name], theirs, rtol=0, atol=atol, msg=name)


@pytest.mark.completeness
def test_every_copy_in_this_release_is_replaced():
    folder, names = Path(transformers.__file__).with_name("models"), set()
    for file in folder.glob("**/modeling_*.py"):
        text = file.read_text(encoding="utf-8")
        for form in ours.FORMS:
            if f"\ndef {form}(" in text or f"\nclass {form}(" in text:
                module = ours.module_of(".".join(file.relative_to(folder).parts[:-1]))
                names.add(f"{importlib.import_module(module).__name__}.{form}")
    assert len(names) >= 7
    assert names == {x for x in opwheel.accelerated() if x.startswith("transformers")}


def call_of(dtype=torch.float64, **changes):
    sample = {**attention(dtype, [(3, 4), (2, 1)]), **changes}
    value, *samples = (sample[name].requires_grad_() for name in OPERANDS)
    return [value, sample["spatial_shapes"], *samples], [value, *samples]


def with_gradients(call, leaves):
    result = attend(*call)
    return result, torch.autograd.grad(result, leaves, torch.ones_like(result))


def test_locations_that_are_not_finite():
    call, leaves = call_of()
    leaves[1].data[0, :, 0, 0, 0, 0] = torch.tensor([torch.nan, torch.inf, 1e30])
    assert assert_unchanged(lambda: with_gradients(call, leaves)) == BOTH_PASSES


def test_autocast_and_narrow_dtypes():
    value, shapes, locations, weights = call_of(torch.float32)[0]

    def work(*narrowed):
        with torch.autocast("cpu", torch.bfloat16):
            given = [x.bfloat16() if i in narrowed else x for i, x in enumerate(leaves)]
            result = attend(given[0], shapes, *given[1:])
        return result, torch.autograd.grad(result.sum(), leaves)

    leaves = value, locations, weights
    assert assert_unchanged(lambda: work(0, 2)) == BOTH_PASSES
    assert not assert_unchanged(lambda: work(0, 1, 2))
    narrow = call_of(torch.bfloat16)
    assert not assert_unchanged(lambda: with_gradients(*narrow))


def test_an_operand_may_change_before_the_backward_pass():
    call, leaves = call_of()

    def work():
        value, *samples = operands = [each.clone() for each in leaves]
        result = attend(value, call[1], *samples)
        for each in operands:
            each.mul_(2)
        return torch.autograd.grad(result.sum(), leaves)

    assert assert_unchanged(work) == BOTH_PASSES


def test_an_operand_from_inference_mode():
    call, leaves = call_of()
    with torch.inference_mode():
        call[0] = call[0].clone()
    assert assert_unchanged(lambda: with_gradients(call, leaves[1:])) == BOTH_PASSES


def test_a_second_derivative():
    call, leaves = call_of()

    def work():
        (first,) = torch.autograd.grad(attend(*call).sin().sum(), leaves[2], create_graph=True)
        return torch.autograd.grad(first.pow(2).sum(), leaves)

    assert "ms_deform_attn" in assert_unchanged(work)


@pytest.mark.filterwarnings("ignore::torch.jit._trace.TracerWarning")
@pytest.mark.parametrize("way", ["trace", "compile", "export", "vmap"])
def test_what_records_or_transforms_gets_transformers_own_code(way):
    class Layer(torch.nn.Module):
        def forward(self, value, *samples):
            return attend(value, [(3, 4), (2, 1)], *samples)

    given = tuple(each.detach() for each in call_of()[1])
    torch._dynamo.reset()
    work = dict(
        trace=lambda: torch.jit.trace(Layer(), given, check_trace=False)(*given),
        compile=lambda: torch.compile(Layer(), backend="eager", fullgraph=True)(*given),
        export=lambda: torch.export.export(Layer(), given).module()(*given),
        vmap=lambda: torch.vmap(Layer())(*(each[None] for each in given)),
    )
    assert not assert_unchanged(work[way])


@pytest.mark.parametrize(
    "changes, message",
    [
        (dict(spatial_shapes=torch.tensor([[3, 4], [1, 1]])), "split_with_sizes expects"),
        (dict(attention_weights=torch.ones(2, 3, 2, 2, 3).double()), "is invalid for input"),
    ],
)
def test_bad_input_gets_transformers_error(changes, message):
    with pytest.raises(RuntimeError, match=message):
        attend(*call_of(**changes)[0])


def test_a_pickle_does_not_name_us():
    assert b"opwheel" not in pickle.dumps([models.deformable_detr()[0], attend])


def test_a_model_that_was_compiled_before():
    code = """
        import torch, opwheel
        from transformers.models.mask2former import modeling_mask2former as module
        def attend(value, *samples):
            return module.multi_scale_deformable_attention(value, [(2, 3)], *samples)
        given = torch.rand(1, 6, 2, 3), torch.rand(1, 4, 2, 1, 2, 2), torch.rand(1, 4, 2, 1, 2)
        compiled = torch.compile(attend, backend="eager", fullgraph=True)
        before = compiled(*given)
        opwheel.accelerate()
        torch._dynamo.reset()
        print(torch.equal(compiled(*given), before), len(opwheel.accelerated()))
        """
    assert output_of(run_python(code)) == "True 1"


@pytest.mark.parametrize("is_patched", [False, True])
def test_after_the_import_and_not_over_a_patch(is_patched):
    code = f"""
        import opwheel
        from transformers.models.mask2former import modeling_mask2former as module
        if {is_patched}:
            module.multi_scale_deformable_attention = lambda *_: "mine"
        opwheel.accelerate()
        opwheel.accelerate()
        print(opwheel.accelerated())
        """
    name = "transformers.models.mask2former.modeling_mask2former.multi_scale_deformable_attention"
    assert output_of(run_python(code)) == str([name] * (not is_patched))
