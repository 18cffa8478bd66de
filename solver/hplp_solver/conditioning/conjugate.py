"""Takes variables out of the weight where their posterior has a closed form."""

from __future__ import annotations

from collections import Counter, defaultdict
from fractions import Fraction

from hplp_solver.conditioning.density import Observed, observation
from hplp_solver.distributions import EXPONENTIAL, GAMMA, GAUSSIAN, NEGATIVE_BINOMIAL, POISSON
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Node, Number, Var
from hplp_solver.normal_form.facts import variance_of
from hplp_solver.normal_form.forms import Forms, Terms, flattened

MOST_CHAINED, MOST_USES = 16, 3


def absorb_normals(forms: Forms, weight: Node, others: list[Node]) -> tuple[Node, list[Node]]:
    """Conditions normal variables on normal observations whose variance or slope is random.

    With z ~ N(0, v) and a z + r ~ N(0, s) observed, r ~ N(0, a a v + s) is what remains of the
    weight, and z is normal with mean -a v r / (a a v + s) and variance v s / (a a v + s).
    """
    graph, chained = forms.graph, 0

    def times(a: Node, b: Node) -> Node:
        return forms.apply(op.MUL, a, b)

    while True:
        terms, busy = flattened(weight)[0], 0
        changes: dict[Node, Node] = {}
        uses = Counter(
            z for _, term in terms for z in forms.variables_in(forms.mask(term) & forms.normals)
        )
        for count, term in reversed(terms):
            if (
                count != 1
                or type(term) is not Apply
                or term.operator is not observation(graph, GAUSSIAN)
            ):
                continue
            residual, _, noise = term.args
            for z in sorted(
                forms.variables_in(forms.mask(residual) & forms.normals & ~forms.mask(noise)),
                key=uses.__getitem__,
            ):
                # Each further weight that z is in makes the formulas grow, so few are followed.
                if (
                    uses[z] > MOST_USES
                    or (uses[z] > 1 and (changes or chained == MOST_CHAINED))
                    or forms.mask(term) & busy
                    or not (line := forms.affine(residual, z))
                ):
                    continue
                (slope, rest), prior = line, z.args[1]
                total = forms.sum([(1, times(prior, forms.power(slope, 2))), (1, noise)])
                fresh = forms.normal(z.name, variance_of(z), (z, "posterior"))
                forms.noises.add((z, "posterior"))
                share = forms.power(total, -1)
                spread = forms.power(
                    forms.sum(
                        [(1, times(times(prior, forms.power(slope, 2)), forms.power(noise, -1)))], 1
                    ),
                    Fraction(-1, 2),
                )
                changes[z] = forms.sum(
                    [
                        (-1, times(times(times(prior, slope), share), rest)),
                        (1, times(spread, fresh)),
                    ]
                )
                changes[term] = graph.apply(term.operator, rest, forms.zero, total)
                chained, busy = (
                    chained + (uses[z] > 1),
                    busy | (-1 if uses[z] > 1 else forms.bits[z]),
                )
                break
        if not changes:
            return weight, others
        weight, *others = forms.replace([weight, *others], changes)


def _as_poisson(forms: Forms, count: Number, term: Node) -> tuple[int, Node] | None:
    """Events and a mean whose Poisson log mass is count * term, up to a constant."""
    if type(term) is not Apply or not isinstance(term.operator, Observed) or count.denominator > 1:
        return None
    family, data = term.operator.family, term.operator.data
    if family is POISSON and data:
        return int(count * sum(data)), forms.sum([(count * len(data), term.args[0])])
    if family is EXPONENTIAL and not data and (time := number_of(term.args[0]) or 0) > 0:
        return int(count), forms.sum([(count * time, term.args[1])])
    return None


def absorb_rates(forms: Forms, weight: Node, others: list[Node]) -> tuple[Node, list[Node]]:
    """Conditions gamma variables on the counts and waiting times of which they are the rate.

    With z ~ gamma(a, s) and n ~ poisson(c z), n is negative binomial with a and p = 1 / (1 + c s),
    and z is then p s times a gamma(a + n, 1). That spares a hierarchy its inner integrals.
    """
    graph, gammas = forms.graph, defaultdict[Var, Terms](list)
    for count, term in flattened(weight)[0]:
        for z in forms.variables_in(forms.mask(term)):
            gammas[z] += [(count, term)] if z.family is GAMMA else []
    changes: dict[Node, Node] = {}
    busy = 0  # Variables in the formulas made so far, which must stay as they are.
    for z, terms in reversed(gammas.items()):
        seen = _as_poisson(forms, *terms[0]) if len(terms) == 1 else None
        line = forms.affine(seen[1], z) if seen and not forms.bits[z] & busy else None
        if not seen or not line or line[1] is not forms.zero:
            continue
        (count, term), (shape, scale) = terms[0], z.args
        chance = forms.power(forms.sum([(1, forms.apply(op.MUL, line[0], scale))], 1), -1)
        parameters = [forms.sum([(1, shape)], seen[0]), graph.const(1)]
        fresh = graph.variable(z.name, GAMMA, parameters, (z, "posterior"))
        forms.noises.add((z, "posterior"))
        changes[z] = forms.apply(op.MUL, forms.apply(op.MUL, chance, scale), fresh)
        marginal = graph.apply(observation(graph, NEGATIVE_BINOMIAL, (seen[0],)), shape, chance)
        # A constant factor cancels.
        changes[term] = forms.sum([(1 / Fraction(count), marginal)] if forms.mask(marginal) else [])
        busy |= forms.mask(term)
    weight, *others = forms.replace([weight, *others], changes)
    return weight, others
