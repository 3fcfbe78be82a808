"""Liger's losses, forward and backward, on vocabularies of up to 100,000."""

import torch
import torch.nn.functional as F
from domains import FLOATS, IGNORED, MASKED, ROWS, WIDTH, logits, parameters, with_one_unmasked
from liger_kernel import ops

from fuzzer import Choice, Derived, Int, Tensor, target

VOCABULARY = dict(M=ROWS, V=WIDTH, T=FLOATS)
LABELS = Tensor("M", "int64", low=0, high="V-1", also=(IGNORED,))
OPTIONAL_LABELS = Tensor("M", "int64", low=0, high="V-1", also=(IGNORED,), optional=True)
REDUCTIONS = Choice("none", "sum", "mean")


def has_a_label(labels):
    """Over no tokens, torch's mean is NaN and Liger's is 0, by design."""
    return labels is None or bool((labels != IGNORED).any())


def with_labels_unmasked(scores, labels):
    scores, rows, columns = scores.clone(), torch.arange(len(labels)), labels.clamp(min=0)
    scores[rows, columns] = scores[rows, columns].masked_fill(scores[rows, columns] == MASKED, 0)
    return scores


@target(
    reference=lambda x, labels, reduction: F.cross_entropy(x.float(), labels, reduction=reduction).to(x.dtype),
    inputs=dict(VOCABULARY, scores=logits("M V"), labels=LABELS, x=Derived(with_labels_unmasked), reduction=REDUCTIONS),
    assume=has_a_label,
    gradients=("x",),
)
def cross_entropy(x, labels, reduction):
    return ops.LigerCrossEntropyFunction.apply(x, labels, None, IGNORED, 0.0, 0.0, reduction)[0]


def capped_and_smoothed(x, labels, weight, reduction, smoothing, cap):
    capped = cap * torch.tanh(x.float() / cap) if cap else x.float()
    return F.cross_entropy(capped, labels, weight, reduction=reduction, label_smoothing=smoothing).to(x.dtype)


@target(
    reference=capped_and_smoothed,
    inputs=dict(
        VOCABULARY,
        x=logits("M V", masked=False),  # Smoothing makes the loss of a masked row infinite.
        labels=LABELS,
        weight=Tensor("V", low=0.1, high=10, optional=True),
        reduction=REDUCTIONS,
        smoothing=Choice(0.0, 0.1),
        cap=Choice(None, 30.0),
    ),
    assume=has_a_label,
    gradients=("x",),
)
def cross_entropy_with_options(x, labels, weight, reduction, smoothing, cap):
    return ops.LigerCrossEntropyFunction.apply(x, labels, weight, IGNORED, 0.0, smoothing, reduction, cap)[0]


@target(
    reference=lambda x, head, labels, reduction: F.cross_entropy((x @ head.T).float(), labels, reduction=reduction),
    inputs=dict(
        VOCABULARY, H=Int(1, 64), x=parameters("M H"), head=parameters("V H"), labels=LABELS, reduction=REDUCTIONS
    ),
    assume=has_a_label,
    gradients=("x", "head"),
)
def fused_linear_cross_entropy(x, head, labels, reduction):
    return ops.LigerFusedLinearCrossEntropyFunction.apply(x, head, labels, None, None, IGNORED, 0.0, 0.0, reduction)[0]


# A student's and a teacher's distribution over each row. Only the teacher's logits are masked, as by top-k.
PAIR = dict(VOCABULARY, student=logits("M V", masked=False), teacher=logits("M V"))


@target(
    reference=lambda log_q, p, reduction: F.kl_div(log_q.float(), p.float(), reduction=reduction),
    inputs=dict(
        PAIR,
        log_q=Derived(lambda student: student.log_softmax(-1)),
        p=Derived(lambda teacher: with_one_unmasked(teacher).softmax(-1)),
        reduction=Choice("none", "sum", "batchmean"),
    ),
    gradients=("log_q",),
)
def kl_div(log_q, p, reduction):
    # The default, 1e-10, is a floor under the teacher's probabilities that torch does not have.
    return ops.LigerKLDivLossFunction.apply(log_q, p, reduction, False, torch.finfo(torch.float32).tiny)


def mean_over_labelled(losses, labels):
    return losses.sum() / len(losses) if labels is None else losses[labels != IGNORED].sum() / (labels != IGNORED).sum()


def jensen_shannon(log_q, log_p, labels, beta):
    q, p = log_q.float().exp(), log_p.float().exp()
    log_mixture = torch.log(beta * p + (1 - beta) * q)
    losses = beta * p * (log_p.float() - log_mixture) + (1 - beta) * q * (log_q.float() - log_mixture)
    return mean_over_labelled(losses, labels).to(log_q.dtype)


@target(
    reference=jensen_shannon,
    inputs=dict(
        VOCABULARY,
        # Not masked, nor so far apart that a probability underflows: like Liger's, this formula is NaN at 0 * log(0).
        student=Tensor("M V", "T", low=-30, high=30),
        teacher=Tensor("M V", "T", low=-30, high=30),
        log_q=Derived(lambda student: student.log_softmax(-1)),
        log_p=Derived(lambda teacher: teacher.log_softmax(-1)),
        labels=OPTIONAL_LABELS,
        beta=Choice(0.5, 0.1),
    ),
    assume=has_a_label,
    gradients=("log_q",),
)
def jsd(log_q, log_p, labels, beta):
    return ops.LigerJSDFunction.apply(log_q, log_p, labels, beta, IGNORED)


@target(
    reference=lambda q, p, labels: mean_over_labelled((q - p).abs().float() / 2, labels),
    inputs=dict(
        PAIR,
        q=Derived(lambda student: student.softmax(-1)),
        p=Derived(lambda teacher: with_one_unmasked(teacher).softmax(-1)),
        labels=OPTIONAL_LABELS,
    ),
    assume=has_a_label,
    gradients=("q",),
)
def tvd(q, p, labels):
    return ops.LigerTVDLossFunction.apply(q, p, labels, "batchmean", IGNORED)
