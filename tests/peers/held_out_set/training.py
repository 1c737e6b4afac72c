"""A norm's gradients, a distillation loss and an optimiser's step."""

import torch
from graph_set.graph import BF16, F16, Graph, fused, gradients, whole_tiles
from torch.nn import functional as nn

GROUPS, EPS, TEMPERATURE = 4, 1e-5, 2.0
RATE, BETA1, BETA2, ADAM_EPS, DECAY, STEP = 0.01, 0.9, 0.95, 1e-6, 0.1, 7


def _grouped(x):
    return x.reshape(len(x), GROUPS, -1)


def group_norm(x, gain, bias):
    centred = _grouped(x) - _grouped(x).mean(-1, keepdim=True)
    normal = centred * (centred.square().mean(-1, keepdim=True) + EPS).rsqrt()
    return normal.reshape(x.shape) * gain[:, None] + bias[:, None]


def library_group_norm(x, gain, bias):
    return nn.group_norm(x, GROUPS, gain, bias, EPS)


def group_norm_backward_kernel(run, grad, x, gain, bias):
    centred = _grouped(x) - _grouped(x).mean(-1, keepdim=True)
    variance = centred.square().mean(-1, keepdim=True)
    scale = (variance + EPS).rsqrt()
    # Only a tiny variance shows this fault, and that overflows the reference in f16.
    if run.dtype != F16 and run.has("epsilon added after the root"):
        scale = 1 / (variance.sqrt() + EPS)
    normal, upstream = centred * scale, _grouped(grad * gain[:, None])
    dx = upstream - normal * (upstream * normal).mean(-1, keepdim=True)
    if not run.has("no gradient through the mean"):
        dx = dx - upstream.mean(-1, keepdim=True)
    products = grad * normal.reshape(x.shape)
    if run.has("gain's gradient misses the last partial tile"):
        products = whole_tiles(products, 32)
    return (dx * scale).reshape(x.shape), products.sum((0, 2)), grad.sum((0, 2))


def _log_probabilities(*logits):
    return [(x / TEMPERATURE).log_softmax(-1) for x in logits]


def kl_divergence(student, teacher):
    log_q, log_p = _log_probabilities(student, teacher)
    return (log_p.exp() * (log_p - log_q)).sum(-1) * TEMPERATURE**2


def library_kl_divergence(student, teacher):
    terms = nn.kl_div(*_log_probabilities(student, teacher), reduction="none", log_target=True)
    return terms.sum(-1) * TEMPERATURE**2


def kl_divergence_kernel(run, student, teacher):
    logits = torch.stack([student, teacher]) / TEMPERATURE
    tiles = list(logits.split(128, -1))
    if run.has("last tile padded with 0"):
        tiles[-1] = nn.pad(tiles[-1], (0, 128 - tiles[-1].shape[-1]))
    top = logits.amax(-1, keepdim=True)
    total = sum((tile - top).exp().sum(-1, keepdim=True) for tile in tiles)
    log_q, log_p = logits - top - total.log()
    if run.has("1e-6 added under the student's logarithm"):
        log_q = (log_q.exp() + 1e-6).log()
    if run.has("directions swapped"):
        log_p, log_q = log_q, log_p
    return (log_p.exp() * (log_p - log_q)).sum(-1) * TEMPERATURE**2


def adamw(weight, grad, first, second):
    first, second = BETA1 * first + (1 - BETA1) * grad, BETA2 * second + (1 - BETA2) * grad * grad
    update = first / (1 - BETA1**STEP) / ((second / (1 - BETA2**STEP)) ** 0.5 + ADAM_EPS)
    return weight * (1 - RATE * DECAY) - RATE * update, first, second


def library_adamw(weight, grad, first, second):
    weight, first, second = (x.clone() for x in (weight, first, second))
    options = {"lr": RATE, "betas": (BETA1, BETA2), "eps": ADAM_EPS, "weight_decay": DECAY}
    optimiser = torch.optim.AdamW([weight], fused=True, **options)
    step, weight.grad = torch.tensor(STEP - 1.0), grad
    optimiser.state[weight] = {"step": step, "exp_avg": first, "exp_avg_sq": second}
    optimiser.step()
    return weight, first, second


def adamw_kernel(run, weight, grad, first, second):
    step = STEP - run.has("bias correction one step behind")
    first, second = first.lerp(grad, 1 - BETA1), second.lerp(grad.square(), 1 - BETA2)
    root = second.sqrt() * (1 - BETA2**step) ** -0.5 + ADAM_EPS
    # In bf16 this fault is no larger than the rounding of the weights.
    if run.dtype != BF16 and run.has("epsilon under the root"):
        root = (second / (1 - BETA2**step) + ADAM_EPS).sqrt()
    decay = DECAY if run.has("decay not scaled by the rate") else RATE * DECAY
    return weight - decay * weight - RATE / (1 - BETA1**step) * first / root, first, second


def group_norm_inputs(source, *shape):
    channels = shape[1]
    return source.plain(*shape), source.data(*shape), source.gain(channels), source.plain(channels)


def logit_pair(source, *shape):
    student = source.data(*shape)
    # The noise keeps the divergence from 0 in the families where two draws would be alike.
    return student, (student + source.normal(*shape)).to(source.dtype)


def adamw_inputs(source, *shape):
    grad, first = source.plain(*shape, scale=0.03), source.plain(*shape, scale=0.01)
    # The floor keeps the second moment a normal number in f16.
    second = (1e-4 + (0.02 * source.normal(*shape)).square()).to(source.dtype)
    return source.data(*shape), grad, first, second


GRAPHS = [
    Graph(
        "group_norm_backward",
        gradients(group_norm),
        group_norm_inputs,
        [(3, 20, 131)],
        group_norm_backward_kernel,
        [fused(gradients(library_group_norm), strict=False)],
    ),
    Graph(
        "kl_divergence",
        kl_divergence,
        logit_pair,
        [(9, 1001)],
        kl_divergence_kernel,
        # kl_div takes log-probabilities in the input type.
        [fused(library_kl_divergence, strict=False)],
    ),
    Graph("adamw", adamw, adamw_inputs, [(37, 111)], adamw_kernel, [fused(library_adamw)]),
]
