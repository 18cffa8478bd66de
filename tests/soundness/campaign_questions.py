"""Other ways to ask for a program's known answer. Each takes a case of any family."""

import math
import re
from dataclasses import replace
from fractions import Fraction

from campaign_cases import Unsound, between, real, show
from campaign_commands import WORK, allowing, require, tally

import hplp
from hplp.questions.rankings import MeasureRange

METHODS = ["auto"] * 5 + ["lw", "rejection", "mh", "smc", "hmc", "vi"]
NUMERIC = re.compile(r"^([a-z]\w*(?:\(\d+\))?) ~ (?!\{|uniform\(\[|multi|diri|fli|fin|val)", re.M)
DRAWS, STANDARD_ERRORS = 2000, 7


def sampled(case, rng):
    """An estimate that is far off must come with a warning."""
    method = rng.choice(METHODS)
    try:
        with allowing(10 * WORK):
            model = hplp.parse(case.text, case.language)
            row = model.sample(case.goal, case.given, n=DRAWS, seed=1, method=method)
    except hplp.EvidenceError:  # No sample met it.
        return ["refused"]
    value = row.mean if row.estimate is None else row.estimate
    if row.warnings or row.status != "converged" or not math.isfinite(case.truth):
        return ["answered"]
    truth = real(case.truth)
    allowed = STANDARD_ERRORS * row.stderr + case.error + (1 + abs(truth)) * 10 / DRAWS
    if not abs(value - truth) <= allowed:
        raise Unsound(f"{method} gives {row} for\n{case}")
    return ["answered", "within 1e-3"]


def split(case, rng):
    """A test on its variables divides the answer in two, and gives the planner new work."""
    names = NUMERIC.findall(case.text) if case.language == "pl" else []
    if not names or case.truth < 1e-6 + case.error:
        return ["programs"]
    x, y = rng.choices(names, k=2)
    number = rng.choice([x, x, x, f"{x} + {y}", f"{x} * {y}", f"max({x}, {y})", f"abs({x})"])
    text = f"{case.text}\nwon :- {case.goal}.\nhalf :- {number} < {show(between(rng, -0.5, 2))}."
    case = replace(case, text=text)
    with allowing(WORK / 2):
        halves = ["half, won", "\\+ half, won"]
        rows = hplp.parse(text).query_all(halves, case.given, rel_eps=1e-4, risk=0)
    with allowing(WORK / 2):
        share = hplp.parse(text).query("half", (*case.given, "won"), rel_eps=1e-4, risk=0)
    if len(rows) == 2:
        ends = (sum(Fraction(getattr(row, end)) for row in rows) for end in ("lower", "upper"))
        require(
            MeasureRange(*map(real, ends)), real(case.truth), case.error, "the sum of halves", case
        )
        least, most = (real(case.truth) * (1 + k * 1e-12) + k * case.error for k in (-1, 1))
        if share.lower * least > rows[0].upper or share.upper * most < rows[0].lower:
            raise Unsound(f"{share} given won is against {rows[0]}, for\n{case}")
    return tally(share.status)


def ranked(case, rng):
    """Importance has the goal's probability, and its measures must fit together."""
    model = hplp.parse(case.text, case.language)
    with allowing(WORK):
        str(model.cuts(case.goal, case.given, top=3, rel_eps=0.05))
    if real(case.truth) == 0:
        return ["programs"]
    with allowing(WORK):
        rows = model.importance(case.goal, case.given, top=5, rel_eps=0.05)
    require(rows.probability, case.truth, case.error, "the probability", case)
    for row in rows:
        (p, q), (low, high) = row.probability, row.raw
        if p * low > row.diagnostic.upper * 1.001 or q * high < row.diagnostic.lower * 0.999:
            raise Unsound(f"the measures of {row!r} disagree, for\n{case}")
    return tally(str(rows) and rows.status)


def chosen(case, rng):
    """The goal's likelier value, and whether to bet on it."""
    if case.language != "pl":
        return ["programs"]
    truth, stake, error = real(case.truth), between(rng, 0.05, 0.95), case.error + 1e-29
    text = f"{case.text}\nwon :- {case.goal}.\n"
    with allowing(WORK):
        if rng.random() < 0.5:
            rows = hplp.parse(text).map("won", case.given, top=2, eps=0.01)
            worth = {True: truth, False: 1 - truth}
        else:
            text += f"?::bet. paid :- bet, won. utility(paid, 1). utility(bet, {show(-stake)})."
            rows = hplp.parse(text).decide(case.given, top=2, eps=0.01)
            worth = {True: truth - real(stake), False: 0}
    for row in rows:
        [value] = row.assignment.values()
        require(row, worth[value], error, f"the worth of {value}", case)
    if rows.status == "converged" and worth[all(rows.best.values())] < max(worth.values()) - 0.05:
        raise Unsound(f"{rows} is not the best, for\n{case}")
    return tally(rows.status)


def explained(case, rng):
    """These have no truth here, but must end in an answer or a refusal."""
    model = hplp.parse(case.text, case.language)
    with allowing(WORK):
        if case.mean:
            found = rng.choice([model.cdf, lambda x, given: model.quantile(x, [0.3], given)])
        else:
            found = rng.choice([model.explain, model.mpe])
        try:
            assert repr(found(case.goal, case.given))
        except hplp.ModelError as error:
            if "no discrete choice" not in error.problem:
                raise
    return ["answered"]
