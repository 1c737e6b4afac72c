"""Traced graphs give PyTorch's own values in float64, forward and backward."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from tracing import assert_agrees, assert_both_ways_agree

ROWS = torch.tensor([2, 0, 2, 1])
PICKS = torch.tensor([[0, 3], [1, 1], [4, 2]])
KEPT = torch.tensor([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [1, 1, 1, 0, 1]], dtype=torch.bool)
attention = F.scaled_dot_product_attention

# Each is the shapes of the inputs, and an expression in x, y and z.
EXPRESSIONS = {
    "3x5": """
        x.abs().sqrt() + x.exp().rsqrt() - x.neg().expm1()
        x.abs().log() + x.abs().log2() + x.abs().log10() + x.abs().log1p() + x.exp2()
        x.sin() + x.cos() + x.tan() + x.atan() + x.sinh() + x.cosh() + x.asinh()
        x.tanh().asin() + x.tanh().acos() + x.tanh().atanh() + (x * x + 1).acosh()
        x.erf() + x.erfc() + x.tanh().erfinv() + x.lgamma()
        x.floor() + x.ceil() + x.round() + x.trunc() + x.sign() + x.frac() + x.round(decimals=1)
        x**2 + x**3 + x**4 + x**-1 + x**-2 + x**0 + x**1 + x**5 + 2**x
        x.abs() ** 0.5 + x.abs() ** -0.5 + x.abs() ** 1.7
        2 - x, 2 / x, x % 0.7, x.fmod(0.7), x.reciprocal(), x.signbit()
        F.relu(x), F.relu6(4 * x), F.leaky_relu(x, 0.2), F.elu(x), F.selu(x), F.celu(x, 2)
        F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.mish(x), F.logsigmoid(x)
        F.softplus(x, 2, 1), F.softsign(x), F.hardtanh(x), F.hardswish(3 * x), F.tanhshrink(x)
        F.hardshrink(x), F.softshrink(x), F.threshold(x, 0.1, 2), F.glu(x[:, 1:]), F.rrelu(x)
        x.clamp(-0.3, 0.4), x.clamp(min=0.1), x.clamp(max=0.1), x.sigmoid().logit()
        x.log().nan_to_num(1.0), x.log().isnan(), (x / 0).isinf(), x.isfinite()
        x > 0, x >= 0, x < 0, x <= 0, x == x, x != 0, ~(x > 0), (x > 0) ^ (x > 1) | (x < -1)
        (x * 9).long() // 2, (x * 9).int() % 4, (x * 9).long() & 5, ~x.long(), x.long() << 2
        (x * 40).to(torch.int8) * 7, (x > 0) + (x > 1), (x > 0).sum(), (x > 0).double().mean()
        x.sum(), x.sum(0), x.mean(-1, keepdim=True), x.prod(1), x.prod(), x.nansum(0)
        x.amax(1), x.amin((0, 1)), x.max(), x.min(), *x.max(1), *x.min(0, keepdim=True)
        x.argmax(), x.argmin(1), (x > 1).any(1), (x > -1).all(), x.count_nonzero()
        x.var(), x.var(1, correction=0), x.std(0), *torch.var_mean(x, 1), *torch.std_mean(x)
        x.norm(), x.norm(1, 1), x.norm(3, 0), x.norm(torch.inf), F.normalize(x)
        x.logsumexp(1), x.softmax(0), x.log_softmax(1), F.softmin(x, 1)
        x.cumsum(1), x.cumprod(1), x.relu().cumprod(1), *x.cummax(1), *x.cummin(0)
        x.logcumsumexp(1), x.masked_scatter(KEPT, x.T), *x.tensor_split(torch.tensor([1, 3]), 1)
        F.embedding_bag(ROWS, x, torch.tensor([0, 0, 3])), F.embedding_bag(PICKS, x.T, mode="sum")
        *x.sort(1), *x.sort(dim=0, descending=True, stable=True), x.argsort()
        *x.topk(2), *x.topk(2, 0, largest=False), x.topk(3, sorted=False)[0].sum(1)
        *x.kthvalue(2), *x.median(1), x.median()
        x.T.reshape(-1), x[1:, ::2], x[-1], x[None, :, 2], x.expand(2, 3, 5), x.flatten()[2:9]
        x.flip(0, 1), x.roll(2, 1), x.roll(4), x.repeat(2, 1, 2), x.repeat_interleave(2, 0)
        x.tril(), x.triu(1), x.diagonal(1), x[0].diag(), x.diag_embed(), x[:, :3].trace()
        x.unfold(1, 3, 1), x.as_strided((2, 4), (1, 3), 1), *x.split(2, 1), *x.unbind()
        F.pad(x, (1, 2, -1, 1), value=0.3), F.pad(x, (2, 1), "reflect")
        F.pad(x, (3, 1), "replicate")
        F.pad(x, (2, 1), "circular"), torch.cat([x > 0, x]), torch.cat([x, x[:0]])
        x[ROWS], x[:, PICKS], x[ROWS, -ROWS], x[[0, -1]], x[KEPT], x.take(PICKS)
        x.gather(1, PICKS), x.gather(1, PICKS[:2]), x.index_select(0, ROWS), F.embedding(ROWS, x, 0)
        x.scatter(1, PICKS, 2.0), x.scatter_add(1, PICKS, x[:, :2])
        x.scatter(1, PICKS[::2], x[:2, :2])
        x.scatter_reduce(1, PICKS, x[:, 3:] * 2, "amax")
        x.scatter_reduce(1, PICKS, x[:, 3:], "mean")
        x.scatter_reduce(1, PICKS, x[:, 3:], "amin", include_self=False)
        x.index_add(1, ROWS, x[:, 1:], alpha=2), x.index_fill(1, ROWS, 3)
        x.index_copy(0, ROWS[:2], x[1:])
        x.index_put((ROWS,), x[0], accumulate=True), x.masked_fill(KEPT, 2), x.where(KEPT, 0.1)
        F.cross_entropy(x, PICKS[:, 1])
        F.cross_entropy(x, PICKS[:, 1], ignore_index=1, label_smoothing=0.1)
        F.nll_loss(x, PICKS[:, 0], x.detach()[0].abs(), reduction="none"), F.one_hot(x.argmax(1), 5)
        x * torch.arange(5) + torch.linspace(0, 1, 5) + torch.eye(3, 5) + torch.arange(0, 2.5, 0.5)
        x.new_ones(2) * x.new_full((), 3) + x.new_zeros(2), torch.full_like(x, 2) * x
        torch.bucketize(x, torch.tensor([-1.0, 0, 1])), F.dropout(x, 0.0), F.dropout(x, 0.5, False)
    """,
    "3x5 3x5": """
        x.add(y, alpha=2), x.sub(y, alpha=3), x * y, x / y, x.div(y, rounding_mode="floor")
        x.maximum(y), x.minimum(y), x.fmax(y.log()), x.atan2(y), x.hypot(y), x.copysign(y)
        x.abs() ** y, x.logaddexp(y), x.xlogy(y.abs()), x.lerp(y, 0.3), x.addcmul(x, y, value=2)
        torch.where(x > y, x, y), x.clamp(y, y + 1), torch.stack([x, y], 1), torch.cat([x, y], -1)
        F.mse_loss(x, y), F.l1_loss(x, y), F.smooth_l1_loss(x, y), F.huber_loss(x, y)
        F.kl_div(x, y.softmax(1), reduction="batchmean"), F.binary_cross_entropy_with_logits(x, y)
        F.cosine_similarity(x, y), F.pairwise_distance(x, y), F.cross_entropy(x, y.softmax(1))
        x @ y.T, x @ y[0], x[0] @ y[0], x[0].outer(y[1]), torch.einsum("ij,kj->ki", x, y)
        torch.cdist(x, y), torch.cdist(x, y, 1)
    """,
    "2x3x4 2x4x5 5": """
        x @ y, x @ y[0], F.linear(x, y[0].T, z), torch.baddbmm(z, x, y, beta=2, alpha=3)
        torch.addmm(z, x[0], y[0], beta=0), torch.addbmm(z, x, y), torch.addmv(z, y[0].T, x[0, 0])
        F.layer_norm(y, (5,), z, z), F.layer_norm(x, (3, 4)), F.rms_norm(y, (5,), z, 1e-6)
        F.group_norm(y, 2, z[1:], z[:4]), F.group_norm(x, 1), F.instance_norm(x), F.prelu(y, z[1:])
        F.batch_norm(y, None, None, z[1:], z[:4], True)
        F.bilinear(x[0], x[1, :, :2], y.mT.permute(1, 2, 0))
    """,
    "2x4x3x6 2x4x5x6 2x4x5x2": """
        attention(x, y, z), attention(x, y, z, is_causal=True, scale=0.3)
        attention(x, y, z, KEPT), attention(x, y, z, y[0, 0, :, :3].T)
        attention(x, y[:, :2], z[:, :2], enable_gqa=True)
    """,
    "2x4x9 6x2x3 6": """
        F.conv1d(x, y, z, 2, 1, 2, 2), F.conv1d(x[0, :2], y, padding="same")
        F.conv_transpose1d(x, y[:4], z[:4], 3, 2, 1, 2)
        F.conv_transpose1d(x, y[:4], None, 1, 0, 1, 1, 2)
        F.max_pool1d(x, 3, 2, 1), F.avg_pool1d(x, 2), F.adaptive_avg_pool1d(x, 4)
        F.lp_pool1d(x, 2, 2)
        F.interpolate(x, 13), F.interpolate(x, 5, mode="linear")
        F.interpolate(x, 4, mode="nearest-exact")
    """,
    "2x4x7x6 4x2x3x2 4": """
        F.conv2d(x, y, z, (2, 1), (1, 2), (1, 2), 2), F.conv2d(x, y[:, :1], groups=4)
        F.conv_transpose2d(x, y, z, (2, 3), (1, 0), (1, 2), 2, (2, 1))
        F.max_pool2d(x, 2), *F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
        F.max_pool2d(x, (2, 3), 1, 1, 2), *F.adaptive_max_pool2d(x, (3, 4), True)
        F.avg_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1, True)
        F.avg_pool2d(x, 3, 2, 1, True, False)
        F.avg_pool2d(x, 2, divisor_override=3), F.adaptive_avg_pool2d(x, (3, 2))
        F.adaptive_avg_pool2d(x, 1)
        F.interpolate(x, scale_factor=2), F.interpolate(x, (9, 4), mode="bilinear")
        F.interpolate(x, (9, 4), mode="bicubic", align_corners=True)
        F.interpolate(x, scale_factor=1.7, mode="bilinear")
        F.pixel_shuffle(x, 2), F.unfold(x, 2, 1, 1, 2), F.fold(x[:, :, 0], (3, 4), 2)
        F.pad(x, (1, 2, 2, 0), "reflect"), F.local_response_norm(x, 3)
        x.contiguous(memory_format=torch.channels_last) * 2
    """,
    "1x2x5x4x6 2x2x2x3x2 2": """
        F.conv3d(x, y, z, (1, 2, 1), 1), F.conv_transpose3d(x, y, z, 2, 1, 1)
        F.max_pool3d(x, 2), F.avg_pool3d(x, 3, 2, 1), F.adaptive_avg_pool3d(x, (2, 3, 4))
        F.interpolate(x, (3, 7, 6), mode="trilinear")
    """,
}

MODULES = {
    "batch norm": (lambda: nn.BatchNorm1d(4), "3x4x6"),
    "batch norm in eval": (lambda: nn.BatchNorm2d(4).eval(), "3x4x2x2"),
    "cumulative batch norm": (lambda: nn.BatchNorm1d(4, momentum=None), "3x4"),
    "instance norm": (lambda: nn.InstanceNorm1d(4, affine=True, track_running_stats=True), "3x4x6"),
    "lstm": (lambda: nn.LSTM(4, 3, 2, bidirectional=True), "3x2x4"),
    "gru": (lambda: nn.GRU(4, 3, batch_first=True), "2x3x4"),
    "encoder": (lambda: nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), "2x3x8"),
    "encoder in eval": (lambda: nn.TransformerEncoderLayer(8, 2, 16).eval(), "3x2x8"),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 3)), "2x4"),
}


def normal(shape):
    return torch.randn([int(extent) for extent in shape.split("x")], dtype=torch.float64)


@pytest.fixture(autouse=True)
def _seeded_float64():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    ("shapes", "expression"),
    [(key, line.strip()) for key, text in EXPRESSIONS.items() for line in text.strip().split("\n")],
)
def test_expression(shapes, expression):
    function = eval(f"lambda x, y=None, z=None: ({expression})")
    assert_both_ways_agree(function, [normal(shape) for shape in shapes.split()])


@pytest.mark.parametrize("name", MODULES)
def test_module(name):
    make, shape = MODULES[name]
    assert_both_ways_agree(make(), [normal(shape)])


def random_view(x, draw):
    for _ in range(draw.randrange(5)):
        axis = draw.randrange(x.ndim)
        extent, kind = x.shape[axis], draw.randrange(6)
        if kind == 0:
            x = x.transpose(axis, draw.randrange(x.ndim))
        elif kind == 1:
            x = x[
                (slice(None),) * axis + (slice(draw.randrange(extent), None, draw.randint(1, 3)),)
            ]
        elif kind == 2 and x.ndim > 1:
            x = x.select(axis, draw.randrange(extent))
        elif kind == 3:
            parts = draw.choice([n for n in range(1, extent + 1) if extent % n == 0])
            x = x.unflatten(axis, (parts, -1))
        elif kind == 4 and x.is_contiguous():
            x = x.view(-1)
        elif kind == 5 and x.ndim > 1:
            x = x.diagonal(0, axis, axis - 1)
    return x


@pytest.mark.parametrize("seed", range(60))
def test_reads_and_writes_through_any_views(seed):
    def function(x):
        draw, y = random.Random(seed), x.permute(2, 0, 1) * 2
        seen = []
        for _ in range(3):
            earlier = random_view(y, draw)
            random_view(y, draw).mul_(3)
            seen.append(earlier + 1)
        return y, seen

    assert_both_ways_agree(function, [normal("4x6x10")])


def test_in_place_and_out_forms():
    def function(tensors):
        x, y = tensors
        x[x > 1] = 0
        x[ROWS[:2], 1:3] = y[:2, :2]
        y.t_().unsqueeze_(0).squeeze_().t_()
        y[0].fill_(2).add_(x[1]).clamp_(max=2.5)
        y[1].zero_()
        torch._foreach_mul_([x, y], 3)
        out = torch.empty(0)
        torch.matmul(x, y.T, out=out)
        torch.add(x[0], 1, out=y[2])
        return [out, x.sum()]

    assert_agrees(function, [normal("3x5"), normal("3x5")])
