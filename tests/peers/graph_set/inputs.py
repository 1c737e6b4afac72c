"""The seeded input families."""

import zlib

import torch


def _spike(source, x):
    x[..., -1] = 20
    return x


# Each reshapes standard normal values.
FAMILIES = {
    "normal": lambda source, x: x,
    "x30": lambda source, x: x * 30,
    "x0.001": lambda source, x: x * 0.001,
    "mean -12": lambda source, x: x - 12,
    "uniform": lambda source, x: torch.special.ndtr(x),
    "constant": lambda source, x: torch.full_like(x, 0.7),
    "spike": _spike,
    "mean 1000": lambda source, x: x + 1000,
    "row scales": lambda source, x: x * 4 ** source.normal(*x.shape[:-1], 1).clamp(-2, 2),
}


class Source:
    """Draws the arguments of one case. Every dtype gets the same values, rounded."""

    def __init__(self, name, family, dtype, seed=0):
        self.family, self.dtype = family, dtype
        self.generator = torch.Generator().manual_seed(
            zlib.crc32(f"{name} {family} {seed}".encode())
        )

    def normal(self, *shape):
        return torch.randn(shape, generator=self.generator, dtype=torch.float64)

    def data(self, *shape):
        return FAMILIES[self.family](self, self.normal(*shape)).to(self.dtype)

    def plain(self, *shape, scale=1.0):
        """A gradient or a bias, which keeps its size whatever the data's.

        It follows the two families of one sign, since only those make rounding errors pile up.
        """
        family = self.family if self.family in ("uniform", "constant") else "normal"
        return (FAMILIES[family](self, self.normal(*shape)) * scale).to(self.dtype)

    def weight(self, *shape):
        """A matrix or filter with its outputs first, scaled to keep the data's variance."""
        return self.plain(*shape, scale=torch.Size(shape[1:]).numel() ** -0.5)

    def gain(self, size):
        return (1 + 0.2 * self.normal(size)).to(self.dtype)

    def indices(self, limit, *shape):
        return torch.randint(limit, shape, generator=self.generator)
