"""Kernels of peers that are wrong in 16 bits. test_graph_set.py confirms each without opsweep."""

import torch

from .graph import F16, HALVES

# PyTorch's own convolutions take over where oneDNN has none for this processor.
_WITHOUT_ONEDNN = [F16] if torch.ops.mkldnn._is_mkldnn_bf16_supported() else HALVES

_BROADCAST = "sums the gradient of a broadcast in 16 bits"
_SCATTER = "adds duplicates in 16 bits"
_FILTER = "sums the weight gradient over the batch in 16 bits"
_WINDOWS = "adds overlapping windows in 16 bits"

# Rows are a graph, a kernel, the dtypes affected, and the cause.
PEER_FAULTS = [
    ("cross_entropy", "fused", [F16], "label smoothing's sum over the classes overflows f16"),
    ("layer_norm_backward", "fused", HALVES, "sums the parameters' gradients in 16 bits"),
    ("conv2d_backward", "eager", _WITHOUT_ONEDNN, _FILTER),
    ("conv2d_backward", "torch.compile", _WITHOUT_ONEDNN, _FILTER),
    ("conv_transpose2d", "eager", _WITHOUT_ONEDNN, _WINDOWS),
    ("conv_transpose2d", "torch.compile", _WITHOUT_ONEDNN, _WINDOWS),
    ("embedding_backward", "eager", HALVES, _SCATTER),
    ("embedding_backward", "JAX", HALVES, _SCATTER),
    ("cumsum", "JAX", HALVES, "keeps partial sums in 16 bits"),
    ("average_pool", "JAX", HALVES, "sums each window in 16 bits"),
    *(
        (f"{forward}_backward", "JAX", HALVES, _BROADCAST)
        for forward in ("linear", "softmax", "rms_norm", "layer_norm", "attention", "conv2d")
    ),
]
