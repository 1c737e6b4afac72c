"""The graphs that take a few lines in JAX."""

import jax
from jax import nn
from jax import numpy as jnp

from .inference import CAP, GROUP, UPSAMPLED, WINDOW
from .training import TEMPERATURE, adamw


def capped_attention(q, k, v):
    scores = CAP * jnp.tanh(q @ k.mT * q.shape[-1] ** -0.5 / CAP)
    length = q.shape[-2]
    visible = jnp.tri(length, dtype=bool) & ~jnp.tri(length, k=-WINDOW, dtype=bool)
    return nn.softmax(scores, where=visible) @ v


def kl_divergence(student, teacher):
    log_q, log_p = (nn.log_softmax(x / TEMPERATURE) for x in (student, teacher))
    return (jnp.exp(log_p) * (log_p - log_q)).sum(-1) * TEMPERATURE**2


FORMS = {
    "capped_window_attention": capped_attention,
    "int8_matmul": lambda x, codes, scales: x @ (codes * jnp.repeat(scales, GROUP, 1)).T,
    "bilinear_upsample": lambda x: jax.image.resize(x, (*x.shape[:2], *UPSAMPLED), "bilinear"),
    "kl_divergence": kl_divergence,
    # It has only arithmetic operators, so it serves both libraries.
    "adamw": adamw,
}
