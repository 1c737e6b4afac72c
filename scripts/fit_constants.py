"""Prints the fitted coefficients in src/kernels/maths, each with its worst relative error."""

from collections.abc import Callable
from typing import Any

import mpmath as mp

Function = Callable[[Any], Any]


def fit(name: str, function: Function, low: float, high: float, degree: int) -> None:
    """A Chebyshev fit, from the constant term up, as polynomial() takes it."""
    highest_first = [float(c) for c in mp.chebyfit(function, [low, high], degree + 1)]
    points = [low + (high - low) * mp.mpf(i + 0.5) / 400 for i in range(400)]
    error = max(abs(mp.polyval(highest_first, t) / function(t) - 1) for t in points)
    print(f"{name} ({float(error):.1e}): {', '.join(map(repr, reversed(highest_first)))}")


def pieces_of_two_over_pi() -> None:
    """28 bits each, so that a product with an f32 value is exact."""
    rest, pieces = 2 / mp.pi, []
    for i in range(1, 8):
        pieces.append(mp.floor(rest * 2 ** (28 * i)) / 2 ** (28 * i))
        rest -= pieces[-1]
    print("2/pi:", ", ".join(float(piece).hex() for piece in pieces))


def erfinv_ratio(w: Any) -> Any:
    x = mp.sqrt(1 - mp.exp(-w))
    return mp.erfinv(x) / x


def mills_ratio(a: Any) -> Any:
    return mp.ncdf(-a) / mp.npdf(a)


def scaled_bessel(order: int) -> Function:
    return lambda t: mp.besseli(order, 1 / t) * mp.exp(-1 / t) / mp.sqrt(t)


def main() -> None:
    mp.mp.dps = 80
    pieces_of_two_over_pi()
    fit("exp", lambda r: (mp.expm1(r) - r) / r**2, -0.35, 0.35, 5)
    fit("atan", lambda z: mp.atan(mp.sqrt(z)) / mp.sqrt(z), 0, 1, 10)
    fit("erf", lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z), 0, 1, 6)
    fit("mills", lambda t: mills_ratio(4 / t - 4) / t, 1 / 7, 1, 10)
    fit("erfinv middle", lambda w: erfinv_ratio(w + 2.5), -2.5, 2.5, 11)
    fit("erfinv tail", lambda s: erfinv_ratio((s + 3) ** 2), -0.77, 1.0, 11)
    fit("lgamma", lambda t: mp.loggamma(t + 2) / (t * (t + 1)), -1, 1, 13)
    fit("i0 near", lambda z: mp.besseli(0, mp.sqrt(z)), 0, 64, 11)
    fit("i1 near", lambda z: mp.besseli(1, mp.sqrt(z)) / mp.sqrt(z), 0, 64, 11)
    fit("i0 far", scaled_bessel(0), 0, 1 / 8, 6)
    fit("i1 far", scaled_bessel(1), 0, 1 / 8, 6)


if __name__ == "__main__":
    main()
