"""Fast 3x3 convolutions with a padding of 1, in f32."""

import torch
from torch.nn import functional as nn

POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)


def _transforms(tile):
    """The Toom-Cook matrices for data, filter and output, at the textbook points and infinity."""
    points = torch.tensor(POINTS[: tile + 1], dtype=torch.float64)

    def powers(count):
        return torch.cat([points[:, None] ** torch.arange(count), torch.eye(count)[-1:]])

    # Moving Lagrange's denominators to the filter leaves the data's matrix exact in binary.
    denominators = (points[:, None] - points).fill_diagonal_(1).prod(1)
    scale = nn.pad(denominators, (0, 1), value=1)[:, None]
    data = (powers(tile + 2).inverse().T * scale).round(decimals=6)
    return data.float(), (powers(3) / scale).float(), powers(tile).T.float()


def winograd(x, w, bias, tile):
    data, taps, output = _transforms(tile)
    height, width = x.shape[2:]
    x = nn.pad(x, (1, 1 + -width % tile, 1, 1 + -height % tile))
    tiles = x.unfold(2, tile + 2, tile).unfold(3, tile + 2, tile)
    products = torch.einsum("nchwij,kcij->nkhwij", data @ tiles @ data.T, taps @ w @ taps.T)
    y = (output @ products @ output.T).transpose(3, 4).flatten(4).flatten(2, 3)
    return y[..., :height, :width] + bias[:, None, None]


def fft(x, w, bias, size=(32, 32)):
    spectra = torch.fft.rfft2(nn.pad(x, (1, 1, 1, 1)), size), torch.fft.rfft2(w, size).conj()
    y = torch.fft.irfft2(torch.einsum("ncij,kcij->nkij", *spectra), size)
    return y[..., : x.shape[2], : x.shape[3]] + bias[:, None, None]
