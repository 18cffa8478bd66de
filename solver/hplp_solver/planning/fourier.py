"""Up to three linear constraints that share many independent terms, by Fourier inversion."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict

import numpy as np

from hplp_solver.integration import inversion
from hplp_solver.integration.plan import Inversion, Plan, SlotLaw
from hplp_solver.ir.nodes import Less, Node, Number, Var
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.forms import terms_of
from hplp_solver.normal_form.structure import atoms_of, has_context, ladders_of
from hplp_solver.numerics.interval import quiet
from hplp_solver.numerics.taylor import Array
from hplp_solver.planning.case import Case
from hplp_solver.planning.cost import CELLS, TABLE, Ceiling, Offer
from hplp_solver.planning.merge import variable_for
from hplp_solver.planning.relax import with_relaxation
from hplp_solver.trampoline import Steps, run

MOST_SUMS = 3
LEAST_TERMS = (8, 5, 6)  # By the number of sums. Fewer are convolved or integrated as well.
TERM = 5000  # The cost of one term, apart from its frequencies.
PERIOD = 14  # About how many standard deviations a sum's period has.
ACCURACY = 1e-5  # The series must be able to reach this.
HEAVIEST_TAIL = 1000  # In the law's own scale; beyond this no period is both long and fine enough.
LEAST_SCALE, MOST_SCALE = 1e-20, 1e20  # Keeps high powers within the doubles.
FLOOR = 0.003  # About where a term's envelope levels off.
SAMPLES = 8  # Of the few hundred typical values of each term, to tell whether the event is rare.


def offer(case: Case, ceiling: Ceiling) -> Offer | None:
    forms = case.forms
    if not case.plain or has_context(forms, case.task) or case.free.bit_count() < min(LEAST_TERMS):
        return None
    atoms = atoms_of([case.task.formula])
    if case.free & (forms.dependent | forms.levels) or any(type(a) is not Less for a in atoms):
        return None
    ladders = ladders_of(atoms)
    if (
        len(ladders) > MOST_SUMS
        or np.prod([len(own) + 1 for own in ladders]) > inversion.MOST_BOXES
    ):
        return None
    columns: dict[Node, list[Number]] = defaultdict(lambda: [0] * len(ladders))
    for axis, ladder in enumerate(ladders):
        for weight, term in flattened(ladder[0].args[0])[0]:
            columns[term][axis] = weight
    if (
        not LEAST_TERMS[len(ladders) - 1] <= len(columns) < ceiling() / TERM
        or forms.shared(columns)
        or not all(forms.free(term) and forms.smooth(term) for term in columns)
        or not (plan := _inversion(case, ladders, columns))
    ):
        return None
    cost, reliable = _cost(case, plan)
    cost *= 1 if reliable else CELLS  # Any other plan that has a chance then comes first.
    steps = _given(plan) if reliable else with_relaxation(case, plan)
    return Offer(cost, steps) if cost < ceiling() else None


def _given(plan: Plan) -> Steps[Plan]:
    yield
    return plan


def _inversion(
    case: Case, ladders: list[list[Node]], columns: dict[Node, list[Number]]
) -> Inversion | None:
    forms, planner, graph = case.forms, case.planner, case.forms.graph
    if "tables" not in planner.switches and any(type(term) is not Var for term in columns):
        return None
    terms: Counter[tuple[SlotLaw, tuple[Number, ...]]] = Counter()
    for term, column in columns.items():
        variable = variable_for(forms, term)
        assert type(variable) is Var
        terms[run(planner.law(variable)), tuple(column)] += 1
    limits = tuple(
        tuple(terms_of(atom.args[1])[1] - flattened(atom.args[0])[1] for atom in ladder)
        for ladder in ladders
    )
    boxes = []
    for box in itertools.product(*(range(len(ladder) + 1) for ladder in ladders)):
        truths = {
            atom: graph.const(rung >= place)
            for ladder, place in zip(ladders, box, strict=True)
            for rung, atom in enumerate(ladder)
        }
        boxes += [box] if graph.substitute([case.task.formula], truths)[0] is graph.true else []
    laws, weights = zip(*terms, strict=True)
    fields = laws, weights, tuple(terms.values()), limits, tuple(boxes)
    return planner.plans.make(Inversion, *fields) if boxes else None


@quiet
def _cost(case: Case, plan: Inversion) -> tuple[float, bool]:
    """Also whether it promises several digits. Its error is absolute, so rare events get few."""
    spreads, size = case.planner.spreads, len(plan.limits)
    sizes = [max(w, -w) for column in (*plan.columns, *plan.limits) for w in column if w]
    if min(sizes) < LEAST_SCALE or max(sizes) > MOST_SCALE:
        return np.inf, False
    columns, copies = np.array(plan.columns, float), np.array(plan.copies)
    scales = np.array([spreads.shape(law).scale for law in plan.laws])
    reaches = np.array([np.ptp(spreads.of_law(law, 1e-8)[1:]) for law in plan.laws])
    if not (
        (reaches < HEAVIEST_TAIL * scales) & (scales > LEAST_SCALE) & (scales < MOST_SCALE)
    ).all():
        return np.inf, False
    periods = PERIOD * np.sqrt(copies @ (columns * scales[:, None]) ** 2)
    periods += 0.5 * np.abs(columns * reaches[:, None]).max(axis=0)
    envelopes = [np.ones_like if law.merged else _usual_envelope for law in plan.laws]
    scaled = columns * scales[:, None] * 2 * np.pi / periods
    beyond = inversion.beyond_radii(scaled, plan.copies, envelopes)
    index = inversion.radius_for(beyond, size, ACCURACY)
    frequencies = (2.0 * inversion.RADII[index] + 1) ** size / inversion.FREQUENCIES_PER_WORK
    tables = sum(
        case.forms.free(law.merged.expression).bit_count() for law in plan.laws if law.merged
    )
    cost = len(plan.laws) * (TERM + frequencies / 2) + TABLE * tables
    if not beyond[index] < ACCURACY**0.5:
        return np.inf, False
    return cost, beyond[index] <= 2 * ACCURACY and not _is_rare(case, plan)


def _usual_envelope(frequency: Array) -> Array:
    return np.fmin(FLOOR + 0.8 / frequency, 1.0)


def _is_rare(case: Case, plan: Inversion) -> bool:
    rng, sums = np.random.default_rng(0), 0.0
    for law, column, copies in zip(plan.laws, plan.columns, plan.copies, strict=True):
        points = np.tile(case.planner.spreads.shape(law).points, SAMPLES)
        total = (rng.permutation(points) - points.mean()) * copies**0.5 + points.mean() * copies
        sums = sums + np.outer(np.array(column, float), total)
    places = (
        np.searchsorted(np.array(limits, float), values)
        for limits, values in zip(plan.limits, np.asarray(sums), strict=True)
    )
    return set(plan.boxes).isdisjoint(zip(*places, strict=True))
