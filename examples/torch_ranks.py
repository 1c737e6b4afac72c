"""One process per rank, on torch.distributed: see docs/operators/collectives.md.

opsweep run all_gather --backend examples/torch_ranks.py
"""

from typing import Any

import torch
import torch.distributed as dist

framework = "torch"
launch = "ranks"


def all_gather(x: Any, *, dim: int, process_group: Any, **_: Any) -> Any:
    # As bytes, since gloo lacks some dtypes.
    sent = x.contiguous().flatten().view(torch.uint8)
    pieces = [torch.empty_like(sent) for _ in range(process_group.size())]
    dist.all_gather(pieces, sent, group=process_group)
    return torch.cat([piece.view(x.dtype).view(x.shape) for piece in pieces], dim)
