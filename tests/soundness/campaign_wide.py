"""Programs of many coupled variables, whose simple structure a reflection hides."""

from fractions import Fraction

from campaign_cases import Case, between, linear, lines, mp, real, show


def reflected(rng, size):
    """Definitions of independent standard normals y(i), each a dense form in the program's own."""
    axis = [rng.choice([-3, -2, -1, 1, 2, 3]) for _ in range(size)]
    length, names = sum(a * a for a in axis), [f"z({j})" for j in range(size)]
    rows = (
        [(i == j) - Fraction(2 * a * b, length) for j, b in enumerate(axis)]
        for i, a in enumerate(axis)
    )
    return lines(
        "z(_) ~ normal(0, 1).",
        [f"y({i}) ~ val(Y) :- Y is {linear(row, names)}." for i, row in enumerate(rows)],
    )


def mechanisms(rng):
    """Any or all of some events with a common factor, each bent by a monotone function."""
    size, every = rng.randint(3, 9), rng.random() < 0.3
    share = between(rng, 0.5, 3)
    limits = [between(rng, -1, 1) if every else share * between(rng, 1, 4) for _ in range(size)]
    shapes = ["{} > {}", "exp({}) > exp({})", "({0} - {1}) ** 3 + {0} > {1}"]
    events = [
        rng.choice(shapes).format(f"({show(share)} * y(0) + y({i}))", show(limit))
        for i, limit in enumerate(limits, 1)
    ]

    def given(y):
        chances = [mp.ncdf(real(share) * y - real(limit)) for limit in limits]
        if every:
            return mp.npdf(y) * mp.fprod(chances)
        return mp.npdf(y) * (1 - mp.fprod(1 - chance for chance in chances))

    with mp.workdps(20):
        truth = mp.quad(given, list(range(-10, 14, 4)), maxdegree=4)
    text = lines(reflected(rng, size + 1), f"fails :- {(', ' if every else ' ; ').join(events)}.")
    return Case(text, "fails", truth, error=1e-9 * truth)
