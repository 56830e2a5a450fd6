"""forced_align and rnnt_loss."""

import math
from dataclasses import replace

import torch

from contract.case import (
    FLOATS,
    WIDTHS,
    Case,
    backward_case,
    gradients_or_zeros,
    ints,
    nothing,
    values,
    without,
)


def best_path(scores, labels, blank):
    """`scores` is a list of frames. On a tie the shortest step wins, and the last label."""
    states = [blank, *(each for label in labels for each in (label, blank))]
    best = {0: (0.0, [])}
    for frame in scores:
        reached = {}
        for s, label in enumerate(states):
            skips = s > 1 and label != states[s - 2]
            before = [best[p] for p in (s, s - 1, s - 2)[: 2 + skips] if p in best]
            if before:
                total, path = max(before, key=lambda each: each[0])
                reached[s] = total + frame[label], [*path, label]
        best = reached
    ends = [best[s] for s in (len(states) - 2, len(states) - 1) if s in best]
    return max(ends, key=lambda each: each[0])[1]


def numbers_of(tensor):
    """Under torch.func too, where all samples of a vmap must have one path."""
    functorch = getattr(torch._C, "_functorch", None)
    shape = tensor.shape
    while functorch and functorch.is_functorch_wrapped_tensor(tensor):
        tensor = functorch.get_unwrapped(tensor)
    assert tensor.shape == shape
    return tensor.tolist()


def forced_align(log_probs, targets, input_lengths, target_lengths, blank=0):
    paths = torch.full(log_probs.shape[:2], blank)
    lengths = zip(input_lengths.tolist(), target_lengths.tolist())
    for i, (scores, (frames, count)) in enumerate(zip(numbers_of(log_probs), lengths)):
        paths[i, :frames] = ints(*best_path(scores[:frames], targets[i, :count].tolist(), blank))
    is_padding = torch.arange(log_probs.size(1)) >= input_lengths[:, None]
    return paths, log_probs.gather(2, paths[..., None])[..., 0].masked_fill(is_padding, 0)


def aligning(dtype, frames, counts, classes=4, padding=0):
    """The blank is the last class, and what lies past a length is no class at all."""
    width = max(counts, default=0) + padding
    targets = torch.randint(max(classes - 1, 1), (len(counts), width))
    return dict(
        log_probs=values(dtype, len(frames), max(frames, default=0) + padding, classes),
        targets=targets.masked_fill(torch.arange(width) >= ints(*counts)[:, None].clamp(min=1), -9),
        input_lengths=ints(*frames),
        target_lengths=ints(*counts),
        blank=classes - 1,
    )


def alignment_samples(dtype):
    """Half of the frames would do, as the tests of vmap need."""
    yield aligning(dtype, [6, 3], [2, 1], 3)
    yield aligning(dtype, [9, 2, 12], [2, 0, 3], 9, padding=2)
    yield aligning(dtype, [35], [9], 3)
    yield aligning(dtype, [3], [0], 1)
    yield aligning(dtype, [0, 0], [0, 0])
    yield aligning(dtype, [], [])


def spelling(log_probs, *labels):
    targets = ints(*labels)[None]
    lengths = dict(input_lengths=ints(len(log_probs)), target_lengths=ints(len(labels)))
    return dict(log_probs=log_probs[None], targets=targets, **lengths)


def extreme_alignments():
    # Where no path is possible, it is still a legal one.
    for spoiled in -math.inf, math.nan:
        sample = spelling(torch.full((5, 3), spoiled), 1, 1, 2)
        yield sample, [[[1, 0, 1, 2, 2]], [[spoiled] * 5]]
    # A score far below float32's last digit still decides.
    masked = torch.tensor([[-1e9, -1e9], [-1, -2], [-2, -1], [-1, -2], [-1, -9]])
    yield spelling(masked, 1), [[[0, 0, 1, 0, 0]], [[-1e9, -1, -1, -1, -1]]]
    # The blank and the label before tie, and both beat staying.
    tied = torch.tensor([[-9.0, 0, -9], [-1, -1, -9], [-9, -9, 0]])
    yield spelling(tied, 1, 2), [[[1, 0, 2]], [[0, -1, 0]]]


def bad_transcripts(scores, frames, fewest):
    yield {frames: ints(7, 3)}, rf"{frames}\[0\] is 7, but must be from {fewest} to the 6 frames of"
    yield {frames: ints(6, fewest - 1)}, rf"{frames}\[1\] is {fewest - 1}, but must be from"
    for count in -1, 3:
        pattern = rf"target_lengths\[1\] is {count}, but must be from 0 to the 2 columns of targets"
        yield dict(target_lengths=ints(2, count)), pattern
    for label in -1, 3:
        pattern = rf"targets\[0, 1\] is {label}, but {scores} has 3 classes"
        yield dict(targets=ints((0, label), (0, 0))), pattern
    yield dict(blank=3), "blank must be at most 2, but is 3"
    yield dict(targets=ints(0, 1)), r"targets must be 2-dimensional, but has shape \[2\]"
    yield dict(targets=ints((0, 1))), r"targets must have shape \[2, 2\], but has shape \[1, 2\]"
    yield dict(target_lengths=ints(1)), r"target_lengths must have shape \[2\]"
    yield {frames: torch.ones(2)}, f"{frames} must be int64 or int32, but is float32"
    yield {scores: torch.ones(2, 6)}, rf"{scores} must be \d-dimensional, but has shape \[2, 6\]"


def bad_alignments():
    yield (
        dict(targets=ints((1, 1), (0, 0)), input_lengths=ints(2, 3)),
        r"targets\[0\] needs 3 frames for its 2 labels .*, but input_lengths\[0\] is 2",
    )
    yield dict(targets=ints((0, 1), (2, 0))), r"targets\[1, 0\] is 2, which is the blank"
    yield dict(blank=-1), "blank must be at least 0, but is -1"
    yield dict(log_probs=torch.ones(2, 6, 0)), "log_probs must have a class"
    yield from bad_transcripts("log_probs", "input_lengths", 0)


def plain_costs(logits, targets, logit_lengths, target_lengths, blank, fused_log_softmax):
    log_probs, costs = logits.log_softmax(-1) if fused_log_softmax else logits, []
    for own, labels, frames, count in zip(log_probs, targets, logit_lengths, target_lengths):
        to = {(0, 0): own.new_zeros(())}
        for t, u in ((t, u) for t in range(frames) for u in range(count + 1) if t or u):
            steps = [to[t - 1, u] + own[t - 1, u, blank]] if t else []
            steps += [to[t, u - 1] + own[t, u - 1, labels[u - 1]]] if u else []
            to[t, u] = torch.stack(steps).logsumexp(0)
        costs.append(-to[int(frames) - 1, int(count)] - own[frames - 1, count, blank])
    return torch.stack(costs) if costs else logits.new_zeros(0)


def with_gradient(logits, blank=-1, clamp=-1.0, fused_log_softmax=True, **others):
    logits = logits.detach().requires_grad_()
    costs = plain_costs(logits, blank=blank, fused_log_softmax=fused_log_softmax, **others)
    (gradient,) = gradients_or_zeros(costs, [logits], torch.ones_like(costs))
    return costs.detach(), gradient.clamp(-clamp, clamp) if clamp > 0 else gradient


def transducing(dtype, frames, counts, classes=4, padding=0, **settings):
    sample = aligning(dtype, frames, counts, classes, padding)
    batch, length, _ = sample["log_probs"].shape
    return dict(
        logits=values(dtype, batch, length, sample["targets"].size(1) + 1, classes),
        targets=sample["targets"],
        logit_lengths=sample["input_lengths"],
        target_lengths=sample["target_lengths"],
        **settings,
    )


def transducer_samples(dtype):
    yield transducing(dtype, [6, 3], [2, 1], 3)
    yield transducing(dtype, [3, 1, 4], [2, 3, 0], padding=1, fused_log_softmax=False)
    # Some labels are the blank.
    for fused in True, False:
        yield transducing(dtype, [3], [4], 3, blank=0, fused_log_softmax=fused)
    for classes in WIDTHS:
        yield transducing(dtype, [2], [1], classes)
    yield transducing(dtype, [2], [0])
    yield transducing(dtype, [], [])


def clamped_samples(dtype):
    """Their gradients are not the costs', so only the ops that give one have them."""
    for fused in True, False:
        yield transducing(dtype, [3, 2], [2, 1], 19, clamp=0.05, fused_log_softmax=fused)


def of_equal_logits(frames, count, classes, logit=0.1, dtype=torch.float32):
    return dict(
        logits=torch.full((1, frames, count + 1, classes), logit, dtype=dtype),
        targets=torch.zeros(1, count, dtype=torch.int64),
        logit_lengths=ints(frames),
        target_lengths=ints(count),
    )


def extreme_transducers():
    for dtype in FLOATS:
        for logit in torch.finfo(dtype).max, torch.finfo(dtype).min:
            # Three paths, of four steps each.
            yield of_equal_logits(3, 1, 2, logit, dtype), [[-math.log(3 / 2**4)]]
    # Classes that are masked out: the label, and then one that nothing needs.
    for masked, cost in (0, math.inf), (1, -math.log(3 / 2**4)):
        sample = of_equal_logits(3, 1, 3)
        sample["logits"][..., masked] = -math.inf
        yield sample, [[cost]]


def bad_transducers():
    yield dict(blank=-4), "blank must be at least -3, but is -4"
    yield dict(clamp=math.nan), "clamp must be a number, but is nan"
    yield dict(logits=torch.ones(2, 6, 2, 3)), r"logits must have shape \[2, 6, 3, 3\]"
    yield from bad_transcripts("logits", "logit_lengths", 1)


def cases():
    single = torch.float32

    def growing_alignment(n):
        sample = aligning(single, [4 * n + 1, 3 * n], [n, n - 1], n + 3)
        return dict(sample, targets=sample["targets"] + 1, blank=0)

    def growing_transducer(n):
        return transducing(single, [n + 2, n], [n, n - 1], n + 5)

    yield Case(
        "forced_align",
        forced_align,
        alignment_samples,
        lambda: aligning(single, [300, 250, 90, 299], [70, 30, 44, 100], 20),
        bad_alignments,
        dtypes=FLOATS,
        data="log_probs",
        result=1,
        differentiable=("log_probs",),
        indices=("input_lengths", "target_lengths"),
        long=lambda: [spelling(-torch.rand(10**6, 3), 1, 2, 2, 1)],
        extreme=extreme_alignments,
        growing=lambda n: [growing_alignment(n)],
        calls=dict(
            forced_align=lambda n: [
                growing_alignment(n),
                without(aligning(single, [3 * n], [n]), "input_lengths", "target_lengths"),
            ]
        ),
        upstream={
            "torchaudio::forced_align": "log_probs targets input_lengths target_lengths blank=0"
        },
    )

    loss = Case(
        "rnnt_loss",
        lambda **sample: with_gradient(**sample)[0],
        transducer_samples,
        lambda: transducing(single, [30, 25, 9], [7, 3, 12], 70),
        bad_transducers,
        dtypes=FLOATS,
        data="logits",
        differentiable=("logits",),
        any_order=False,
        indices=("targets", "logit_lengths", "target_lengths"),
        long=lambda: [of_equal_logits(10**5, 0, 3), of_equal_logits(1, 0, 3 * 10**6)],
        extreme=extreme_transducers,
        growing=lambda n: [growing_transducer(n)],
        calls=dict(
            rnnt_loss=lambda n: [
                dict(growing_transducer(n), reduction=each) for each in ("none", "mean", "sum")
            ]
        ),
    )
    yield loss

    def all_samples(dtype):
        return [*transducer_samples(dtype), *clamped_samples(dtype)]

    yield backward_case(
        replace(loss, samples=all_samples),
        "_rnnt_loss_backward",
        ["logits"],
        reference=lambda out_grad, **x: with_gradient(**x)[1] * out_grad.view(-1, 1, 1, 1),
    )
    order = "logits targets logit_lengths target_lengths blank=-1 clamp=-1.0 fused_log_softmax=True"
    yield replace(
        loss,
        op="_rnnt_loss_with_gradient",
        reference=with_gradient,
        samples=all_samples,
        differentiable=(),
        long=nothing,
        extreme=nothing,
        calls={},
        upstream={f"torchaudio::{name}": order for name in ("rnnt_loss", "rnnt_loss_forward")},
    )
