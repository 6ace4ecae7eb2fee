"""Fits the polynomials of the CPU's vector math and prints the header that holds them.

    python tools/fit_coefficients.py | clang-format --assume-filename=coefficients.hpp \\
        > csrc/cpu/simd/coefficients.hpp

Each polynomial is a weighted minimax fit by the Remez exchange. Its weight turns an error of the
polynomial into the relative error of the function that is computed from it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

from mpmath import mp  # type: ignore[import-untyped]

Real: TypeAlias = Any  # mpmath's numbers have no static type.

mp.prec = 300
GRID_POINTS = 1000
MAX_EXCHANGES = 40


@dataclass(frozen=True)
class Format:
    name: str
    suffix: str
    precision: int
    exponent_bits: int
    erf_limit: int  # From here on, erf rounds to 1.


FORMATS = (Format("float", "F", 24, 8, 4), Format("double", "", 53, 11, 6))


@dataclass(frozen=True)
class Fit:
    name: str
    formula: str
    terms: tuple[int, int]  # For float and for double.
    interval: tuple[Real, Real]
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]


def odd_fit(name: str, terms: tuple[int, int], end: Real, function: Callable[[Real], Real]) -> Fit:
    return Fit(
        f"k{name.title()}",
        f"{name}(x) = x + x**3 P(x**2)",
        terms,
        (0, end**2),
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def log_series(z: Real) -> Real:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def fits(erf_limit: int) -> list[Fit]:
    # The reductions can overshoot their intervals by a rounding error.
    exp_range = (-1.001 * mp.ln2 / 2, 1.001 * mp.ln2 / 2)
    log_range = (0, 1.001 * (3 - 2 * mp.sqrt(2)) ** 2)
    eighth_turn = 1.001 * mp.pi / 4
    return [
        Fit(
            "kExp",
            "exp(x) = 1 + x P(x)",
            (5, 11),
            exp_range,
            lambda x: mp.expm1(x) / x,
            lambda x: abs(x) / mp.exp(x),
        ),
        Fit(
            "kExpm1",
            "exp(x) - 1 = x + x**2 P(x)",
            (5, 10),
            exp_range,
            lambda x: (mp.expm1(x) - x) / x**2,
            lambda x: x**2 / abs(mp.expm1(x)),
        ),
        Fit(
            "kLog",
            "2 atanh(x) = 2 x + x**3 P(x**2)",
            (3, 7),
            log_range,
            log_series,
            lambda z: z / 2,
        ),
        Fit(
            "kWideLog",
            "2 atanh(x) = 2 x + 2/3 x**3 + x**5 P(x**2)",
            (3, 7),
            log_range,
            lambda z: (log_series(z) - mp.mpf(2) / 3) / z,
            lambda z: z**2 / 2,
        ),
        odd_fit("sin", (3, 6), eighth_turn, mp.sin),
        Fit(
            "kCos",
            "cos(x) = 1 + x**2 P(x**2)",
            (4, 7),
            (0, eighth_turn**2),
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
        ),
        odd_fit("tan", (6, 14), eighth_turn, mp.tan),
        odd_fit("asin", (5, 12), mp.mpf(0.5), mp.asin),
        odd_fit("atan", (8, 20), mp.mpf(1), mp.atan),
        Fit(
            "kLogErfc",
            "log(erfc(x)) = x P(x) - x",
            (8, 25),
            (0, erf_limit),
            lambda x: mp.log(mp.erfc(x)) / x + 1,
            lambda x: x * mp.erfc(x) / mp.erf(x),
        ),
    ]


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    """The indices of `count` largest errors of alternating sign."""
    runs = groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(fit: Fit, terms: int) -> tuple[list[Real], Real]:
    """The coefficients, lowest first, and their largest weighted error."""
    low, high = fit.interval
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    targets = [fit.target(x) for x in grid]
    weights = [fit.weight(x) for x in grid]
    nodes = [(GRID_POINTS - 1) * i // terms for i in range(terms + 1)]
    for _ in range(MAX_EXCHANGES):
        rows = [
            [grid[i] ** power for power in range(terms)] + [(-1) ** position / weights[i]]
            for position, i in enumerate(nodes)
        ]
        *coefficients, level = mp.lu_solve(rows, [targets[i] for i in nodes])
        errors = [
            weight * (target - mp.polyval(coefficients[::-1], x))
            for x, target, weight in zip(grid, targets, weights, strict=True)
        ]
        worst = max(map(abs, errors))
        if worst < 1.001 * abs(level):
            return coefficients, worst
        nodes = alternating_peaks(errors, terms + 1)
    raise ArithmeticError(f"the fit of {fit.name} with {terms} terms did not converge")


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def parts(value: Real, *widths: int) -> list[Real]:
    """Numbers of the given widths in bits whose sum comes closest to the value."""
    pieces: list[Real] = []
    for width in widths:
        pieces.append(rounded(value - sum(pieces), width))
    return pieces


def array(form: Format, name: str, values: Iterable[Real]) -> str:
    literals = []
    for value in values:
        digits, exponent = float(rounded(value, form.precision)).hex().split("p")
        literals.append(f"{digits.rstrip('0').rstrip('.')}p{exponent}{form.suffix}")
    return f"constexpr {form.name} {name}[] = {{{', '.join(literals)}}};"


def print_format(index: int) -> None:
    form = FORMATS[index]
    full, short = form.precision, form.precision - form.exponent_bits
    print(f"template <>\nstruct Coefficients<{form.name}> {{")
    print("// The product of a first part and any exponent is exact.")
    print("static", array(form, "kLn2Parts", parts(mp.ln2, short, full)))
    print("static", array(form, "kLog10Of2Parts", parts(mp.log10(2), short, full)), end="\n\n")
    print("static", array(form, "kRightAngleParts", parts(mp.pi / 2, full, full)))
    print("static", array(form, "kTwoThirdsParts", parts(mp.mpf(2) / 3, full, full)))
    print(f"static constexpr {form.name} kErfLimit = {form.erf_limit};\n")
    for fit in fits(form.erf_limit):
        coefficients, error = remez(fit, fit.terms[index])
        print(f"// {fit.formula}, within 2**{float(mp.log(error, 2)):.1f}.")
        print("static", array(form, fit.name, coefficients))
    print("};\n")


def print_constants() -> None:
    constants = {
        "kPi": mp.pi,
        "kLn2": mp.ln2,
        "kLog2E": 1 / mp.ln2,
        "kLog10E": 1 / mp.ln10,
        "kSqrtHalf": mp.sqrt(0.5),
    }
    for name, value in constants.items():
        print(f"inline constexpr double {name} = {float(value).hex()};")
    print("\n// The product of any part but the last and an integer below 2**20 is exact.")
    print("inline", array(FORMATS[1], "kHalfPiParts", parts(mp.pi / 2, 33, 33, 33, 53)))
    print("\n// pi/2 times 2**63.")
    print(f"inline constexpr uint64_t kHalfPiBits = {int(mp.nint(mp.pi * 2**62)):#x};")
    with mp.workprec(1400):
        words = [f"{int(mp.ldexp(2 / mp.pi, 64 * i)) % 2**64:#018x}" for i in range(20)]
    print("\n// 2/pi, with the binary point after the first word.")
    print(f"inline constexpr uint64_t kTwoOverPiBits[] = {{{', '.join(words)}}};\n")


def main() -> None:
    namespace = "namespace serrate::detail::cpu::SERRATE_ISA::simd"
    print("// Generated by tools/fit_coefficients.py. Polynomials start with their constant term.")
    print(f"#pragma once\n\n#include <cstdint>\n\n{namespace} {{\n")
    print_constants()
    print("template <class T>\nstruct Coefficients;\n")
    for index in range(len(FORMATS)):
        print_format(index)
    print(f"}}  // {namespace}")


if __name__ == "__main__":
    main()
