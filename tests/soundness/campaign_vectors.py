"""Truncated laws and laws of vectors, against closed forms."""

import itertools
import math
from fractions import Fraction

from campaign_cases import Case, between, call, lines, mp, real, show
from campaign_laws import INF, Continuous, continuous, count


def truncation(rng):
    """A truncated law: its text, the law inside, and the range (low, high] that it keeps."""
    law = rng.choice([continuous, continuous, count])(rng, extreme=rng.random() < 0.3)
    low, high = sorted(law.point(rng, far=rng.random() < 0.3) for _ in range(2))
    low, high = rng.choice([(low, high), (low, high), (-INF, high), (low, INF)])
    ends = [show(x) if abs(x) < INF else "inf" if x > 0 else "-inf" for x in (low, high)]
    low -= not isinstance(law, Continuous)  # A count keeps its lower end.
    if not law.mass(low, high) > 1e-200:
        return truncation(rng)
    return call("truncated", str(law), *ends), law, low, high


def truncations(rng):
    text, law, low, high = truncation(rng)
    whole = law.mass(low, high)

    def clamp(x):
        return low if real(x) < real(low) else high if real(x) > real(high) else x

    a, b = sorted(law.point(rng) for _ in range(2))
    if real(high) < INF and real(low) > -INF and rng.random() < 0.7:
        a, b = sorted(low + (high - low) * between(rng, 0, 1) for _ in range(2))
    under, over = law.mass(low, clamp(a)) / whole, law.mass(clamp(b), high) / whole
    text, kind = f"x ~ {text}.", rng.randrange(4)
    if kind == 0:
        return Case(text, f"x =< {show(a)} ; x > {show(b)}", under + over, error=1e-45)
    if kind == 1:
        above = law.mass(clamp(a), high) / whole
        return Case(text, f"x > {show(b)}", over / above if above else None, (f"x > {show(a)}",))
    if kind == 2:
        text = lines(text, text.replace("x", "y", 1))
        return Case(text, f"max(x, y) > {show(b)}", over * (2 - over))
    # Seeing a value tells the truncated law from the whole one, by the normalising constant alone.
    if not real(low) < real(a) < real(high) or (isinstance(law, Continuous) and not law.density(a)):
        return truncations(rng)
    if not isinstance(law, Continuous) and (a.denominator > 1 or not law.mass(a - 1, a)):
        return truncations(rng)
    text = lines("0.5::cut.", f"{text[:-1]} :- cut.", f"x ~ {law} :- \\+ cut.")
    return Case(text, "cut", 1 / (1 + whole), (f"x ~= {show(a)}",))


def _list(items):
    return f"[{', '.join(x if isinstance(x, str) else show(x) for x in items)}]"


def _entries(size):
    return [f"entry({i}, X) :- v ~= L, nth0({i}, L, X)." for i in range(size)]


def _normal(rng):
    size = rng.randint(2, 7)
    root = [[between(rng, -1, 1) + 2 * (i == j) for j in range(i + 1)] for i in range(size)]
    rows = [[sum(x * y for x, y in zip(a, b, strict=False)) for b in root] for a in root]
    means, weights = ([between(rng, -2, 2) for _ in range(size)] for _ in range(2))
    seen = rng.sample(range(1, size), rng.randint(0, size - 1))
    weights[0], limit, given = Fraction(1), between(rng, -3, 3), []
    names = [f"X{i}" for i in range(size)]
    total = " + ".join(f"{show(w)} * {x}" for w, x in zip(weights, names, strict=True))
    text = lines(
        f"v ~ multivariate_normal({_list(means)}, {_list(map(_list, rows))}).",
        f"high :- v ~= {_list(names)}, {total} > {show(limit)}.",
        _entries(size),
    )
    for k in seen:
        value, column = between(rng, -2, 2), [row[k] / rows[k][k] for row in rows]
        given.append(f"entry({k}, X), X =:= {show(value)}")
        means = [m + c * (value - means[k]) for m, c in zip(means, column, strict=True)]
        rows = [
            [x - c * y for x, y in zip(row, rows[k], strict=True)]
            for row, c in zip(rows, column, strict=True)
        ]
    mean = sum(w * m for w, m in zip(weights, means, strict=True))
    pairs = itertools.product(range(size), repeat=2)
    variance = sum(weights[i] * weights[j] * rows[i][j] for i, j in pairs)
    return Case(text, "high", mp.ncdf(real(mean - limit) / mp.sqrt(real(variance))), tuple(given))


def _dirichlet(rng):
    """Any sum of its entries has a beta law, before and after counts are seen."""
    size = rng.randint(2, 5)
    shapes, names = [between(rng, 0.5, 4) for _ in range(size)], [f"X{i}" for i in range(size)]
    some, limit = rng.sample(range(size), rng.randint(1, min(2, size - 1))), between(rng, 0.1, 0.9)
    text = lines(
        f"v ~ dirichlet({_list(shapes)}).",
        f"low :- v ~= {_list(names)}, {' + '.join(names[i] for i in some)} < {show(limit)}.",
    )
    given = ()
    if rng.random() < 0.5:
        counts = [rng.randint(0, 4) for _ in shapes]
        text = lines(text, f"seen ~ multinomial({sum(counts)}, V) :- v ~= V.")
        given = (f"seen ~= {_list(counts)}",)
        shapes = [shape + n for shape, n in zip(shapes, counts, strict=True)]
    inside = sum(shapes[i] for i in some)
    return Case(text, "low", Continuous("beta", (inside, sum(shapes) - inside)).cdf(limit), given)


def _multinomial(rng):
    trials, shares = rng.randint(0, 7), [rng.randint(0, 4) + (i == 1) for i in range(3)]
    shares = [Fraction(share, sum(shares)) for share in rng.sample(shares, 3)]
    lead, least = rng.randint(-2, 2), rng.randint(0, 2)
    part = whole = 0
    for counts in itertools.product(range(trials + 1), repeat=3):
        if sum(counts) == trials and counts[1] >= least:
            chance = math.prod(
                p**n / math.factorial(n) for p, n in zip(shares, counts, strict=True)
            )
            part, whole = part + chance * (counts[0] - counts[2] > lead), whole + chance
    text = f"v ~ multinomial({trials}, {_list(shares)})."
    goal, given = f"ahead({lead})", (f"v ~= [_, B, _], B >= {least}",)
    text = lines(text, "ahead(K) :- v ~= [A, _, C], A - C > K.")
    return Case(text, goal, part / whole if whole else None, given)


def vectors(rng):
    return rng.choice([_normal, _dirichlet, _multinomial])(rng)
