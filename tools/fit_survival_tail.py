"""Print the constants of gpuk_impl_survival_tail in src/survival/normal.h. Needs mpmath.

The normal hazard is x + 1 / (x + 2 / (x + 3 / (x + 4 / (x + T)))), with T = 5 / (x + ...).
This interpolates (x + SHIFT) T by a ratio of polynomials, at Chebyshev points mapped to x >= 0.
Their coefficients come out positive, so evaluating them cancels nothing.
"""

import mpmath as mp

SHIFT = 6
DEGREE = 11


def scaled_tail(x: mp.mpf) -> mp.mpf:
    tail = mp.npdf(x) / mp.ncdf(-x) - x
    for k in (1, 2, 3, 4):
        tail = k / tail - x
    return (x + SHIFT) * tail


def points(count: int) -> list[mp.mpf]:
    return [SHIFT * mp.tan(mp.pi * (2 * i + 1) / (4 * count)) ** 2 for i in range(count)]


def main() -> None:
    mp.mp.dps = 200
    nodes = points(2 * DEGREE + 1)
    values = [scaled_tail(x) for x in nodes]
    powers = range(DEGREE, -1, -1)
    # above(x) - value * (below(x) - 1) = value, where below(0) = 1.
    system = [
        [x**k for k in powers] + [-value * x**k for k in powers[:-1]]
        for x, value in zip(nodes, values, strict=True)
    ]
    solution = [float(c) for c in mp.lu_solve(mp.matrix(system), mp.matrix(values))]
    above, below = solution[: DEGREE + 1], [*solution[DEGREE + 1 :], 1.0]
    error = max(
        abs(mp.polyval(above, x) / mp.polyval(below, x) / scaled_tail(x) - 1) for x in points(500)
    )
    print(", ".join(f"{{{a!r}, {b!r}}}" for a, b in zip(above, below, strict=True)))
    print(f"/* Relative error: {float(error):.1e} */")


if __name__ == "__main__":
    main()
