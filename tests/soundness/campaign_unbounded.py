"""Programs with no bound on their recursion or their counts."""

import math
from fractions import Fraction

from campaign_cases import Case, between, call, lines, mp, real, show
from campaign_laws import Continuous, Count, continuous, count


def recursion(rng):
    p, q, k = between(rng, 0.3, 0.9), between(rng, 0.1, 0.9), rng.randint(0, 20)
    law = continuous(rng)
    t, limit = between(rng, 0.05, 1), law.point(rng)
    coins = f"{show(p)}::stop(_).\n{show(q)}::hit(_).\nx(_) ~ {law}."
    first = "first(I, I) :- stop(I).\nfirst(I, N) :- \\+ stop(I), J is I + 1, first(J, N)."
    race = "wins(I) :- {}.\nwins(I) :- \\+ stop(I), J is I + 1, wins(J)."
    over = law.sf(limit)
    wins = q / (1 - (1 - p) * (1 - q))
    renewal = lines(
        "u(_) ~ uniform(0, 1).",
        f"passes(I, S, I) :- S > {show(t)}.",
        f"passes(I, S, N) :- S =< {show(t)}, J is I + 1, R is S + u(J), passes(J, R, N).",
    )
    n = k % 3 + 1
    text, goal, given, truth = rng.choice(
        [
            (first, f"first(0, N), N > {k}", (), (1 - p) ** (k + 1)),
            (first, "first(0, N), N mod 2 =:= 0", (), 1 / (2 - p)),
            (first, f"first(0, N), N > {k + 2}", (f"first(0, N), N > {k}",), (1 - p) ** 2),
            (first, f"first(0, N), x(N) > {show(limit)}", (), over),
            (race.format("hit(I)"), "wins(0)", (), wins),
            (race.format("hit(I)"), "\\+ wins(0)", (), 1 - wins),
            (race.format("hit(I)"), "hit(0)", ("wins(0)",), q / wins),
            (race.format("hit(I)"), "stop(0)", ("\\+ wins(0)",), p * (1 - q) / (1 - wins)),
            (race.format("hit(I)") + f"\nfactor(hit(0), log({n + 1})).", "wins(0)", (),
             (n * q + wins) / (n * q + 1)),
            (race.format(f"x(I) > {show(limit)}"), "wins(0)", (),
             over / (1 - real(1 - p) * (1 - over))),
            (renewal, f"passes(0, 0, {n})", (),
             t ** (n - 1) / math.factorial(n - 1) - t**n / math.factorial(n)),
        ]
    )  # fmt: skip
    text = lines(coins, text, f"goal :- {goal}.", (f"seen :- {body}." for body in given))
    return Case(text, "goal", truth, ("seen",) * len(given))


def counts(rng):
    """Names and loops that depend on an unbounded count; the oracle sums over its values."""
    while (law := count(rng)).name == "uniform_int":
        pass
    p, k, step = between(rng, 0.1, 0.9), rng.randint(0, 3), between(rng, 0.2, 2)
    other = Count("poisson", (step,))
    t, value = between(rng, 0.5, 4), between(rng, 0.5, 4)
    text = lines(
        f"n ~ {law}.\nm ~ {other}.\n{show(p)}::bad(_).",
        f"x(I) ~ normal(I * {show(step)}, 1).\ny ~ normal(n * {show(step)}, 1).",
        f"z ~ val({show(value)}) :- n > {k + 12}.\nz ~ {call('exponential', 'n + 1')}.",
        "some :- n ~= N, between(1, N, I), bad(I).",
    )

    def density(n):
        return mp.npdf(real(value - n * step))

    def one(n):
        return 1

    goal, given, holds, weight = rng.choice(
        [
            ("some", (), lambda n: real(1 - (1 - p) ** n), one),
            (f"n > {k}", ("\\+ some",), lambda n: n > k, lambda n: real(1 - p) ** n),
            (f"x(n) > {show(t)}", (), lambda n: mp.ncdf(real(n * step - t)), one),
            (f"n > {k}", (f"x(n) < {show(t)}",), lambda n: n > k,
             lambda n: mp.ncdf(real(t - n * step))),
            (f"n > {k}", (f"x(n) ~= {show(value)}",), lambda n: n > k, density),
            (f"n > {k}", (f"y ~= {show(value)}",), lambda n: n > k, density),
            ("n > m", (), lambda n: other.cdf(Fraction(n - 1)) if n < 60 else 1, one),
            ("n mod 3 =:= 1", (), lambda n: n % 3 == 1, one),
            (f"n * n > {k} * n + 2", (), lambda n: n * n > k * n + 2, one),
            (f"z > {show(t)}", (), lambda n: value > t if n > k + 12 else
             Continuous("exponential", scale=Fraction(1, n + 1)).sf(t), one),
        ]
    )  # fmt: skip
    mass, part, whole = law.cdf(Fraction(0)), 0, 0
    *rest, last = map(real, law.parameters)
    for n in range(400):
        part, whole = part + mass * weight(n) * holds(n), whole + mass * weight(n)
        if law.name == "binomial":
            mass *= (rest[0] - n) / (n + 1) * last / (1 - last)
        else:
            mass *= (last if law.name == "poisson" else (n + (rest or [1])[0]) * (1 - last)) / (
                n + 1
            )
        if mass < 1e-24:
            break
    return Case(text, goal, part / whole, given, error=1e-22 / whole, may_refuse=True)
