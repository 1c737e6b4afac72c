"""The graphs in JAX, through its own library functions where it has them."""

import math

import jax
from jax import lax, nn
from jax import numpy as jnp

from .attention import BLOCK_HEADS
from .indexing import PADDING_ROW, TOP
from .norms import EPS, GROUPS, MOMENTUM
from .softmax import IGNORED, SMOOTHING


def gradients(forward):
    def backward(grad, *args):
        # Indices come last, and have no gradient.
        count = sum(jnp.issubdtype(x.dtype, jnp.floating) for x in args)
        return jax.vjp(lambda *leaves: forward(*leaves, *args[count:]), *args[:count])[1](grad)

    return backward


def linear(x, w, bias):
    return x @ w.T + bias


def gelu(x):
    return nn.gelu(x, approximate=False)


def swiglu(gate, up):
    return nn.silu(gate) * up


def rope(x, cos, sin):
    first, second = jnp.split(x, 2, -1)
    return x * jnp.tile(cos, 2) + jnp.concatenate([-second, first], -1) * jnp.tile(sin, 2)


def losses(x, target, smoothing=SMOOTHING):
    log_p = nn.log_softmax(x)
    picked = jnp.take_along_axis(log_p, target.clip(0)[:, None], 1)[:, 0]
    return jnp.where(target == IGNORED, 0, (smoothing - 1) * picked - smoothing * log_p.mean(1))


def mean_loss(x, target):
    return losses(x, target, 0).sum() / (target != IGNORED).sum()


def rms_norm(x, w):
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + EPS) * w


def add_rms_norm(x, residual, w):
    total = x + residual
    return rms_norm(total.astype("float32"), 1).astype(x.dtype) * w, total


def standardize(x, axis=-1):
    # By default nn.standardize takes the variance in one pass, which is one of the planted faults.
    return (x - x.mean(axis, keepdims=True)) * lax.rsqrt(x.var(axis, keepdims=True) + EPS)


def layer_norm(x, w, bias):
    return standardize(x) * w + bias


def group_norm(x, w, bias):
    return standardize(x.reshape(len(x), GROUPS, -1)).reshape(x.shape) * w[:, None] + bias[:, None]


def batch_norm(x, w, bias, running_mean, running_variance):
    return (
        standardize(x, (0, 2)) * w[:, None] + bias[:, None],
        (1 - MOMENTUM) * running_mean + MOMENTUM * x.mean((0, 2)),
        (1 - MOMENTUM) * running_variance + MOMENTUM * x.var((0, 2), ddof=1),
    )


def attention(q, k, v, causal=False):
    k, v = (jnp.repeat(x, len(q) // len(k), 0) for x in (k, v))
    mask = jnp.tri(q.shape[1], dtype=bool) if causal else None
    return nn.softmax(q @ k.mT * q.shape[-1] ** -0.5, where=mask) @ v


def causal_attention(q, k, v):
    return attention(q, k, v, causal=True)


def block(x, first_gain, qkv, out, second_gain, gate, up, down):
    heads = (rms_norm(x, first_gain) @ qkv.T).reshape(len(x), 3, BLOCK_HEADS, -1)
    x += causal_attention(*heads.transpose(1, 2, 0, 3)).swapaxes(0, 1).reshape(x.shape) @ out.T
    h = rms_norm(x, second_gain)
    return x + swiglu(h @ gate.T, h @ up.T) @ down.T


def conv(x, w, bias, stride=1):
    return lax.conv_general_dilated(x, w, (stride, stride), [(1, 1)] * 2) + bias[:, None, None]


def transposed_conv(x, w, bias):
    taps = jnp.flip(w, (2, 3)).swapaxes(0, 1)
    return lax.conv_general_dilated(x, taps, (1, 1), [(1, 2)] * 2, (2, 2)) + bias[:, None, None]


def pool(x, start, combine):
    padding = [(0, 0), (0, 0), (1, 1), (1, 1)]
    return lax.reduce_window(x, start, combine, (1, 1, 3, 3), (1, 1, 2, 2), padding)


def max_pool(x):
    return pool(x, -math.inf, lax.max)


def average_pool(x):
    return pool(x, 0.0, lax.add) / pool(jnp.ones_like(x[:1, :1]), 0.0, lax.add)


def lookup(table, ids):
    return jnp.where((ids == PADDING_ROW)[:, None], lax.stop_gradient(table[ids]), table[ids])


def routing(logits):
    weights, experts = lax.top_k(nn.softmax(logits), TOP)
    return weights / weights.sum(-1, keepdims=True), experts


FORMS = {
    "matmul": jnp.matmul,
    "fp8_matmul": jnp.matmul,
    "linear": linear,
    "linear_backward": gradients(linear),
    "mlp": lambda x, a, b, c, d: linear(gelu(linear(x, a, b)), c, d),
    "softmax": nn.softmax,
    "log_softmax": nn.log_softmax,
    "softmax_backward": gradients(nn.softmax),
    "cross_entropy": losses,
    "cross_entropy_backward": gradients(mean_loss),
    "rms_norm": rms_norm,
    "add_rms_norm": add_rms_norm,
    "rms_norm_backward": gradients(rms_norm),
    "layer_norm": layer_norm,
    "layer_norm_backward": gradients(layer_norm),
    "group_norm": group_norm,
    "batch_norm": batch_norm,
    "gelu": gelu,
    "gelu_backward": gradients(gelu),
    "swiglu": swiglu,
    "swiglu_backward": gradients(swiglu),
    "rope": rope,
    "attention": attention,
    "causal_grouped_attention": causal_attention,
    "attention_backward": gradients(causal_attention),
    "transformer_block": block,
    "conv2d": conv,
    "grouped_conv1d": lambda x, w: lax.conv_general_dilated(
        x, w, (2,), [(4, 4)], rhs_dilation=(2,), feature_group_count=3
    ),
    "conv2d_backward": gradients(lambda *args: conv(*args, stride=2)),
    "conv_transpose2d": transposed_conv,
    "max_pool": max_pool,
    "max_pool_backward": gradients(max_pool),
    "average_pool": average_pool,
    "average_pool_backward": gradients(average_pool),
    "cumsum": lambda x: jnp.cumsum(x, -1),
    "embedding": lambda table, ids: table[ids] * math.sqrt(table.shape[1]),
    "embedding_backward": gradients(lookup),
    "top_k_routing": routing,
}
