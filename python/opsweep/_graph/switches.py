"""The arithmetic that PyTorch's own switches allow."""

from __future__ import annotations

from typing import Any

import torch


def reported_arithmetic(device: Any) -> list[str]:
    """Names for `arithmetic=`, for a result on that device."""
    backends, kind = torch.backends, torch.device(device).type
    if kind == "cuda":
        matmul = backends.cuda.matmul
        allowed = {
            "tf32_matmul": _allows_tf32(matmul, matmul),
            "tf32_convolution": _allows_tf32(getattr(backends.cudnn, "conv", None), backends.cudnn),
            "tf32_rnn": _allows_tf32(getattr(backends.cudnn, "rnn", None), backends.cudnn),
            "split_k": matmul.allow_fp16_reduced_precision_reduction
            or matmul.allow_bf16_reduced_precision_reduction,
            "f16_accumulator": getattr(matmul, "allow_fp16_accumulation", False),
        }
    elif kind == "cpu":
        matmul, conv = (_precision(getattr(backends.mkldnn, n, None)) for n in ("matmul", "conv"))
        allowed = {
            "tf32_matmul": matmul == "tf32",
            "tf32_convolution": conv == "tf32",
            "bf16_products": "bf16" in (matmul, conv),
        }
    else:
        return []
    return [name for name, is_allowed in allowed.items() if is_allowed]


def _precision(switches: Any) -> str | None:
    return getattr(switches, "fp32_precision", None)


def _allows_tf32(switches: Any, older: Any) -> bool:
    """Reading allow_tf32 raises once fp32_precision has been set, so that comes first."""
    precision = _precision(switches)
    return bool(older.allow_tf32) if precision is None else precision == "tf32"
