"""Puts the other commands, workers and rewritten programs to the plants' true answers."""

import contextlib
import itertools
import math
import pickle
from concurrent.futures import Executor, Future
from fractions import Fraction
from unittest import mock

import numpy as np
from campaign_cases import Unsound, between, holds, mp, real, rounded, show
from campaign_large import Network, plant_size
from campaign_laws import INF, continuous, count
from campaign_plants import Plant, scipy
from campaign_vectors import truncation
from campaign_writers import WRITERS, Prolog

import hplp
from hplp.questions import jobs
from hplp_solver import workers
from hplp_solver.budget import Budget

WORK = 300_000
LIKE_WORK = 10  # A rewritten program gets this many times the work that the first one took.


@contextlib.contextmanager
def allowing(work, seconds=None):
    """Ends the library's runs by counted work. Gives their budget."""
    budget = Budget(seconds)
    with mock.patch.object(jobs, "budget_for", lambda _: budget), budget.allowing(work):
        yield budget


def require(bounds, truth, error, what, case):
    if not holds(bounds.lower, truth, bounds.upper, error):
        raise Unsound(f"{what} is {truth}, outside {bounds!r}, for\n{case}")


def tally(status):
    return ["answered", *["within 1e-3"] * (status == "converged")]


def _query(case, work, **options):
    with allowing(work) as budget:
        answer = hplp.parse(case.text, case.language).query(case.goal, case.given, **options)
    require(answer, case.truth, case.error, "the probability", case)
    return answer, budget.work


def rewritten(rng):
    """One model in two languages or spellings. The second must do about as well as the first."""
    if rng.random() < 0.2:
        network = Network(rng, plant_size(rng) // 2)
        cases = [network.case(rng, language) for language in rng.sample(["bif", "pl", "blog"], 2)]
        if cases[0].truth is None:
            return rewritten(rng)
    else:
        languages = rng.choices(list(WRITERS), [4, 2, 1, 2], k=2)
        plant = Plant(rng, plant_size(rng) // 2, languages)
        cases = [WRITERS[language](plant, rng).case() for language in languages]
    first, work = _query(cases[0], WORK, rel_eps=1e-3, risk=0)
    if first.status != "converged":
        return ["programs"]
    second, _ = _query(cases[1], LIKE_WORK * work + WORK, rel_eps=1e-3, risk=0)
    if second.upper < first.lower or first.upper < second.lower:
        raise Unsound(f"{first} for\n{cases[0]}\nbut {second} for\n{cases[1]}")
    return [*tally(second.status), "run twice"]


class Pickling(Executor):
    """Stands in for worker processes: all that they would be sent or return goes through pickle."""

    calls = 0

    def submit(self, function, /, *arguments):
        function, arguments = pickle.loads(pickle.dumps((function, arguments)))
        future, self.calls = Future(), self.calls + 1
        future.set_result(pickle.loads(pickle.dumps(function(*arguments))))
        return future


def spread(rng):
    """Plain boxes are forced on small plants, so that there is work to hand over."""
    case, executor = Prolog(Plant(rng, rng.choice([3, 5, 8]), (), 1), rng).case(), Pickling()
    options = rng.choice([{"method": "tree"}, {}])
    with mock.patch.object(workers, "PATIENCE_SECONDS", 0):
        answer, _ = _query(case, WORK, rel_eps=1e-7, executor=executor, jobs=2, **options)
    if answer.likely:
        require(hplp.Answer("", *answer.likely, ""), case.truth, case.error, "likely", case)
    return ["answered", *["within 1e-3"] * (answer.upper - answer.lower < 1e-3)]


def quantiles(rng):
    law = rng.choice([continuous, continuous, count])(rng, extreme=rng.random() < 0.5)
    text, law, low, high = truncation(rng) if rng.random() < 0.3 else (law, law, -INF, INF)
    level = rng.choice([between(rng, 0.05, 0.95), Fraction(1, 10**6), Fraction(999, 1000)])
    sign = rng.choice([1, 1, -1])

    def below(x):
        x = Fraction(x) if math.isfinite(x) else mp.mpf(x)
        x = low if real(x) < real(low) else high if real(x) > real(high) else x
        return law.mass(low, x) / law.mass(low, high)

    with allowing(WORK):
        [row] = hplp.parse(f"x ~ {text}.").quantile(f"{sign} * x", [level])
    left, right = sorted(sign * end for end in (row.lower, row.upper))
    share = real(level if sign > 0 else 1 - level)
    if not below(math.nextafter(left, -math.inf)) - 1e-25 <= share <= below(right) + 1e-25:
        raise Unsound(f"{row!r} for {text}")
    return tally(row.status)


def _model(rng, size, languages=("pl", "pl", "blog", "xml"), **options):
    language = rng.choice(languages)
    plant = Plant(rng, size, [language], **options)
    writer = WRITERS[language](plant, rng)
    case = writer.case()
    return plant, writer, case, hplp.parse(case.text, language)


def _facts(plant, writer):
    """Those outside common-cause groups, by the names that they have in rows."""
    grouped = {x for _, _, members in plant.groups.values() for m in members for x in m[1:]}
    facts = [part for part in plant.chances if part[0] == "fact" and part not in grouped]
    return {getattr(writer, "name", str)(fact[1]): fact for fact in facts}


def importance(rng):
    plant, writer, case, model = _model(rng, rng.choice([4, 8, 16]), facts=0.5)
    if case.truth < 1e-12:  # Nothing is important to an impossible goal.
        return importance(rng)
    with allowing(WORK):
        rows = model.importance(case.goal, case.given, top=50, rel_eps=0.01)
    facts = _facts(plant, writer)
    for row in [row for row in rows if row.query in facts][:4]:
        event = facts[row.query]
        p, p_error = plant.probability(event)
        require(row.probability, p, p_error, f"P({row.query})", case)
        if 1e-6 < p < 1 - 1e-6 and case.truth > 1e3 * case.error:
            (given, a), (without, b) = (
                plant.probability(plant.goal, given=[x]) for x in (event, ("not", event))
            )
            slack = 2 * (a + b + p_error + case.error) / case.truth
            require(row.birnbaum, given - without, a + b, f"birnbaum of {row.query}", case)
            for measure, truth in {
                "raw": given / case.truth,
                "diagnostic": given * p / case.truth,
                "criticality": (given - without) * p / case.truth,
            }.items():
                error = slack * (1 + abs(truth))
                require(getattr(row, measure), truth, error, f"{measure} of {row.query}", case)
    return tally(rows.status)


def cuts(rng):
    """Of plants that are made of facts alone, some of which depend on the load."""
    language = rng.choice(["pl", "blog", "xml"])
    plant = Plant(rng, rng.randint(4, 9), [language], facts=1)
    plant.given, writer = None, WRITERS[language](plant, rng)
    case, facts = writer.case(), _facts(plant, writer)
    if any(np.min(plant.chances[fact]) > 0.5 for fact in facts.values()):
        return cuts(rng)  # Its negation might count as the failure.
    minimal = []
    for size in range(len(facts) + 1):
        for names in map(set, itertools.combinations(facts, size)):
            fixed = {fact: float(name in names) for name, fact in facts.items()}
            if not any(cut <= names for cut in minimal) and plant.given_parts(plant.goal, fixed):
                minimal.append(names)
    with allowing(WORK):
        found = hplp.parse(case.text, language).cuts(case.goal, case.given, top=5, rel_eps=0.01)
    if found.count not in (None, len(minimal)):
        raise Unsound(f"{found} has not the cut sets {minimal}, for\n{case}")
    for row in found:
        if set(row.events) not in minimal:
            raise Unsound(f"{row.events} is none of the cut sets {minimal}, for\n{case}")
        require(row, *plant.probability(*map(facts.get, row.events)), row.query, case)
    return tally(found.status)


def chances(rng):
    """A quantile of the goal's chance given the load and the mode."""
    plant = Plant(rng, rng.choice([4, 8, 20, 40]), shared_load=1)
    plant.given, level = None, between(rng, 0.05, 0.95)
    case, values = Prolog(plant, rng).case(), plant.chance(plant.goal)
    try:
        with allowing(WORK):
            expression = f"chance(({case.goal}), [load, mode])"
            [row] = hplp.parse(case.text).quantile(expression, [level], case.given, rel_eps=0.01)
    except hplp.UnsupportedError:
        return ["refused"]
    slack = 1e-9 * row.lower + 1e-13
    less, _ = plant.integral(values < row.lower - slack, np.ones_like(values))
    most, _ = plant.integral(values <= row.upper + slack, np.ones_like(values))
    if not less - 0.01 <= level <= most + 0.01:  # A jump costs a grid one cell's mass.
        raise Unsound(f"{row!r} has the levels {less} to {most}, for\n{case}")
    return tally(row.status)


def settings(rng):
    """Solves for the limit on the load at which it and the goal have a given probability."""
    plant = Plant(rng, rng.choice([3, 6, 12]), shared_load=1)
    case = Prolog(plant, rng).case()
    if case.truth < 1e-6:
        return settings(rng)
    target = rounded(case.truth * rng.uniform(0.1, 0.9), 2)
    model = hplp.parse(f"{case.text}\nlimit(0).\nboth :- {case.goal}, limit(L), load < L.")
    with allowing(2 * WORK):
        row = model.solve("both", "limit", (-10, 50), target, case.given, rel_eps=0.01)
    joint, seen = plant.chance(plant.goal, plant.given), plant.chance(plant.given)
    step = np.gradient(plant.load)
    left, right = (
        plant.integral(joint * (plant.load < end), seen)[0]
        for end in (row.lower - step, row.upper + step)
    )
    if not left - case.error <= target <= right + case.error:
        raise Unsound(f"{row!r} spans {left} to {right}, not {show(target)}, for\n{case}")
    return tally(row.status)


def learned(rng):
    """A mixture whose choice is only sometimes seen. The fit must be a peak of its likelihood."""
    names = rng.choices(["normal", "gamma", "lognormal", "weibull", "gumbel", "logistic"], k=2)
    start = [0.5, *(float(between(rng, 1, 3)) for _ in range(4))]
    examples = []
    for _ in range(rng.choice([40, 200])):
        k = int(rng.random() < 0.6)
        x = scipy("ppf", (names[k], *start[1 + 2 * k : 3 + 2 * k]), rng.random())
        examples.append({"x": float(rounded(x, 4))} | ({"f": not k} if rng.random() < 0.6 else {}))
    x, seen = (np.array([row.get(key, np.nan) for row in examples], float) for key in "xf")

    def log_likelihood(p, *values):
        first, second = (scipy("pdf", (names[k], *values[2 * k : 2 * k + 2]), x) for k in (0, 1))
        return np.log(p * first * (seen != 0) + (1 - p) * second * (seen != 1)).sum()

    text = "t({2})::f. x ~ {0}(t({3}), t({4})) :- f. x ~ {1}(t({5}), t({6})) :- \\+ f."
    with allowing(30 * WORK):
        fit = hplp.parse(text := text.format(*names, *start)).learn(examples)
    if fit.status == "converged":
        found = np.array([row.estimate for row in fit])
        steps = np.concatenate([np.diag(found), -np.diag(found)]) / 100
        best = max(log_likelihood(*found + step) for step in steps)
        if (
            abs(log_likelihood(*found) - fit.log_likelihood) > 1e-5
            or best > fit.log_likelihood + 1e-3
        ):
            raise Unsound(f"{fit} is no peak of the likelihood of {text} on {examples}")
    return tally(fit.status)
