"""The inputs that a workload calls random.

Both benchmarks draw from a normal distribution, but tell some inputs by their names, and give those
a structure. A solution may rely on it, so the same names get the same structure here.
"""

from __future__ import annotations

import math
import re
from typing import Any

import torch

from opsweep._graph.tensors import FP8_ROUNDINGS

_POSITIVE = re.compile(r"(.*_)?(rstd|std|variance|var)\d*")
_WEIGHT = re.compile(r"weight\d*|.*_(weights?|projs?|weight_matrix)\d*")
_PROBABILITIES = ("probs", "attn_weights", "attention_weights", "routing_weights")
_BINARY_MASKS = ("x_mask", "text_mask", "aspect_ratio_mask", "drop_mask", "attention_mask")
_BINARY_WORDS = ("binary", "{0, 1}", "0 or 1", "1.0 for valid", "0.0 for masked")
# The ranges of the decay rates of state-space models.
_DECAYS = {"A": (-1, -0.001), "A_log": (-5, -1), "A_cumsum": (-0.1, 0), "g": (-5, 0)}
_DECAY_WORDS = re.compile(r"decay|ssm|state|gate", re.IGNORECASE)


def draw(name: str, description: str, shape: tuple[int, ...], dtype: Any) -> tuple[Any, bool]:
    """A tensor, and whether other values would do as well."""
    if dtype == torch.bool:
        return torch.randint(0, 2, shape, dtype=dtype), False
    if not dtype.is_floating_point:
        limit = 128 if dtype == torch.int8 else 1024
        return torch.randint(-limit, limit, shape, dtype=dtype), False
    if dtype in FP8_ROUNDINGS:
        return torch.randn(shape).clamp_(-2, 2).to(dtype), False
    # A alone is more often a product's operand.
    if name in _DECAYS and (len(name) > 1 or _DECAY_WORDS.search(description)):
        rates = torch.empty(shape).uniform_(*_DECAYS[name])
        return (rates.cumsum(-1) if name == "A_cumsum" else rates).to(dtype), False
    if (structured := _structured(name, description.lower(), shape, dtype)) is not None:
        return structured.to(dtype), False
    tensor = torch.randn(shape, dtype=dtype)
    is_matrix = len(shape) > 1 and _WEIGHT.fullmatch(name)
    return tensor.div_(math.sqrt(shape[-1] or 1)) if is_matrix else tensor, True


def _structured(name: str, about: str, shape: tuple[int, ...], dtype: Any) -> Any:
    is_square = len(shape) > 1 and shape[-1] == shape[-2]
    is_causal = "attention mask" in about and "causal" in about
    if is_square and (name in ("attention_mask", "causal_mask") or is_causal):
        return torch.full(shape, torch.finfo(dtype).min, dtype=dtype).triu(1)
    if name in _BINARY_MASKS or (name.endswith("_mask") and any(w in about for w in _BINARY_WORDS)):
        return torch.randint(0, 2, shape)
    if found := re.fullmatch(r"(cos|sin)(?:_cached)?|rope_(cos|sin)", name):
        return getattr(torch, found[1] or found[2])(torch.randn(shape))
    if _POSITIVE.fullmatch(name):
        return torch.randn(shape).abs() + 0.1
    if name in _PROBABILITIES or ("softmax" in about and "output" in about):
        return torch.randn(shape).softmax(-1)
    return None
