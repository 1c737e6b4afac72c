"""Prints the f32 coefficients in src/kernels/cpu/fast, each with its error in units of 2^-24."""

import struct
from collections.abc import Callable
from typing import Any

import mpmath as mp

Function = Callable[[Any], Any]
POINTS = 60


def to_single(value: Any) -> float:
    return float(struct.unpack("f", struct.pack("f", float(value)))[0])


def fit(name: str, wanted: Function, weight: Function, low: float, high: float, size: int) -> None:
    """Least squares at Chebyshev's points. `weight` turns the polynomial's error into the result's
    relative one. Each coefficient is rounded in turn, and the later ones make up for it."""
    angles = [mp.pi * (i + 0.5) / POINTS for i in range(POINTS)]
    points = [low + (high - low) * (1 + mp.cos(angle)) / 2 for angle in angles]
    weights = [weight(t) for t in points]
    rest = [w * wanted(t) for t, w in zip(points, weights, strict=True)]
    found = []
    for first in range(size):
        rows = [
            [w * t**k for k in range(first, size)] for t, w in zip(points, weights, strict=True)
        ]
        found.append(to_single(mp.qr_solve(mp.matrix(rows), mp.matrix(rest))[0][0]))
        rest = [each - found[-1] * row[0] for each, row in zip(rest, rows, strict=True)]
    error = float(max(map(abs, rest))) * 2**24
    print(f"{name} ({error:.2f}): {', '.join(f'{each:.9g}' for each in found)}")


def fit_excess(name: str, function: Function, low: float, high: float, size: int) -> None:
    """For function(x) = x + x^2 * P(x)."""
    fit(name, lambda x: (function(x) - x) / x**2, lambda x: x**2 / function(x), low, high, size)


def fit_odd(name: str, function: Function, reach: float, size: int) -> None:
    """For function(x) = x + x^3 * P(x^2)."""

    def ratio(z: Any) -> Any:
        return function(mp.sqrt(z)) / mp.sqrt(z)

    fit(name, lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z), 0, reach**2, size)


def fit_whole(name: str, function: Function, low: float, high: float, size: int) -> None:
    fit(name, function, lambda t: 1 / function(t), low, high, size)


def fit_tail(name: str, divisor: Function, slope: float, centre: int, end: float) -> None:
    """For divisor(a) = slope * a + P(a - centre)."""

    def rest(s: Any) -> Any:
        return divisor(s + centre) - slope * (s + centre)

    fit(name, rest, lambda s: 1 / divisor(s + centre), -centre, end - centre, 12)


def fit_far(name: str, divisor: Function, slope: Any, start: float) -> None:
    """For divisor(a) = slope * a + P(1 / a^2) / a, from a = start on."""

    def rest(z: Any) -> Any:
        return (divisor(1 / mp.sqrt(z)) - slope / mp.sqrt(z)) / mp.sqrt(z)

    fit(name, rest, lambda z: z / slope, 0.003, 1 / start**2, 4)


def normal_divisor(a: Any) -> Any:
    return mp.exp(-a * a / 2) / mp.ncdf(-a)


def erfc_divisor(a: Any) -> Any:
    return mp.exp(-a * a) / mp.erfc(a)


def erf_ratio(z: Any) -> Any:
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z)


def erfinv_ratio(w: Any) -> Any:
    x = mp.sqrt(1 - mp.exp(-w))
    return mp.erfinv(x) / x


def main() -> None:
    mp.mp.dps = 60
    fit_excess("exp", mp.expm1, -0.3466, 0.3466, 5)
    fit_excess("log", mp.log1p, -0.293, 0.4143, 9)
    fit_excess("log1p", mp.log1p, 0, 1, 9)
    fit_excess("cosh", lambda z: 2 * (mp.cosh(mp.sqrt(z)) - 1), 0, 0.1202, 2)
    fit_odd("sinh", mp.sinh, 0.3466, 3)
    fit_odd("sin", mp.sin, 1.575, 5)
    fit_odd("tan", mp.tan, 0.79, 7)
    fit_odd("atan", mp.atan, 1, 9)
    fit_odd("asin", mp.asin, 0.5, 5)
    fit_excess("squared sin", lambda z: mp.sin(mp.sqrt(z)) ** 2, 0, 0.625, 4)
    fit_excess("squared tanh", lambda z: mp.tanh(mp.sqrt(z)) ** 2, 0, 1, 9)
    fit_whole("tanhshrink", lambda z: (1 - mp.tanh(mp.sqrt(z)) / mp.sqrt(z)) / z, 0, 1, 8)
    fit("erf", lambda z: erf_ratio(z) - 1, lambda z: 1 / erf_ratio(z), 0, 1, 7)
    fit("erf tail", lambda s: mp.log(mp.erfc(s + 1)), lambda s: mp.erfc(s + 1), 0, 3, 7)
    fit("erfinv", lambda w: erfinv_ratio(w) - 0.875, lambda w: 1 / erfinv_ratio(w), 0, 5, 11)
    fit_tail("normal tail", normal_divisor, 2.25, 1, 5.5)
    fit_far("far normal tail", normal_divisor, mp.sqrt(2 * mp.pi), 5.5)
    fit_tail("erfc", erfc_divisor, 1.625, 1, 4)
    fit_far("far erfc", erfc_divisor, mp.sqrt(mp.pi), 4)


if __name__ == "__main__":
    main()
