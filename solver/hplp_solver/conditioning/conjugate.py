"""Conjugacy: takes a variable out of the weight where its posterior has a closed form.

All terms that mention a variable z are multiplied out. If they come to A * s(z) + B * t(z), for the
sufficient statistics s and t of its prior, they give way to their mean under that prior, and z to a
posterior variable. How the terms were written does not matter, nor how many they are.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hplp_solver import distributions as laws
from hplp_solver.budget import Budget
from hplp_solver.conditioning.density import at_most, greatest
from hplp_solver.conditioning.expansion import CONSTANT, Expansion, Monomial, monomial
from hplp_solver.conditioning.functions import LOG_RISING
from hplp_solver.conditioning.logarithms import LogTerms
from hplp_solver.conditioning.piecewise import Regions, few_choices, switches
from hplp_solver.conditioning.spelling import Speller
from hplp_solver.distributions.family import Family
from hplp_solver.distributions.terms import Term, factored_total
from hplp_solver.errors import EvidenceError
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Node, Pending, Var, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.structure import union

MOST_SWITCHES = 3  # With more, as in a mixture, the marginal would tie independent choices.
MOST_REGIONS = 20_000
MOST_RANDOM_TERMS = 8  # In A and B together.


class _Terms(LogTerms):
    bounded = False  # Whether the formulas are for integration.


class Update(NamedTuple):
    """What the weight exp(A * s(z) + B * t(z)) makes of a prior."""

    family: Family
    parameters: tuple[Term, Term]
    log_mean: Term  # Of that weight, under the prior.
    proper: tuple[Term, ...]  # The mean is finite just where all of these are positive.


class Prior(NamedTuple):
    statistics: Callable[[_Terms, Term], tuple[Monomial, Monomial]]
    update: Callable[..., Update]  # (ops, A, B, *parameters)


def _log_rising(ops: _Terms, start: Term, steps: Term) -> Term:
    if ops.bounded and ops.signs.varies(start.node) and (number_of(steps.node) or 0) > 0:
        return ops.apply(LOG_RISING, start, steps)
    return ops.lgamma(start + steps) - ops.lgamma(start)


def _gamma(ops: _Terms, a: Term, b: Term, shape: Term, rate: Term) -> Update:
    """For z ** a * exp(-b * z)."""
    log_mean = _log_rising(ops, shape, a) - a * ops.log(rate + b)
    log_mean -= shape * ops.apply(op.LOG1P, b / rate)
    return Update(laws.GAMMA, (shape + a, 1 / (rate + b)), log_mean, (shape + a, rate + b))


def _inverse_gamma(ops: _Terms, a: Term, b: Term, shape: Term, scale: Term) -> Update:
    found = _gamma(ops, -a, -b, shape, scale)  # Of 1 / z.
    return found._replace(family=laws.INVERSE_GAMMA, parameters=(shape - a, scale - b))


def _beta(ops: _Terms, a: Term, b: Term, first: Term, second: Term) -> Update:
    """For z ** a * (1 - z) ** b."""
    log_mean = _log_beta_mean(ops, a, b, first, second)
    shapes = first + a, second + b
    return Update(laws.BETA, shapes, log_mean, shapes)


def _log_beta_mean(ops: _Terms, a: Term, b: Term, first: Term, second: Term) -> Term:
    steps, share = [number_of(x.node) or 0 for x in (a, b)], ops.constant(0)
    total = ops.wrap(factored_total(ops.graph, [first.node, second.node]))
    if ops.bounded and ops.signs.varies(total.node) and max(steps) >= 1 and min(steps) >= 0:
        # One trial alone is a share of at most 1, which has no pole where both shapes are 0.
        if steps[0] < 1:
            a, b, first, second = b, a, second, first
        share = ops.minimum(ops.log(first) - ops.log(total), 0)
        a, first, total = a - 1, first + 1, total + 1
    rising = _log_rising(ops, first, a) + _log_rising(ops, second, b)
    return share + rising - _log_rising(ops, total, a + b)


def _normal(ops: _Terms, a: Term, b: Term, mean: Term, variance: Term) -> Update:
    """For exp(a * z + b * z ** 2)."""
    precision, potential = 1 / variance - 2 * b, mean / variance + a
    squares = ops.square(potential) / precision - ops.square(mean) / variance
    log_mean = (squares - ops.log(variance * precision)) / 2
    parameters = potential / precision, 1 / precision
    return Update(laws.GAUSSIAN, parameters, log_mean, (precision,))


def _with_log(power: int) -> Callable[[_Terms, Term], tuple[Monomial, Monomial]]:
    return lambda ops, z: (monomial(ops.log(z).node), monomial(z.node, power))


def _logs(ops: _Terms, z: Term) -> tuple[Monomial, Monomial]:
    return monomial(ops.log(z).node), monomial(ops.log(1 - z).node)


def _powers(ops: _Terms, z: Term) -> tuple[Monomial, Monomial]:
    return monomial(z.node), monomial(z.node, 2)


# A Dirichlet variable is a product of betas, whose logarithm falls apart into their statistics.
PRIORS: dict[Family, Prior] = {
    laws.GAMMA: Prior(_with_log(1), lambda ops, a, b, k, scale: _gamma(ops, a, -b, k, 1 / scale)),
    laws.EXPONENTIAL: Prior(
        _with_log(1), lambda ops, a, b, rate: _gamma(ops, a, -b, ops.constant(1), rate)
    ),
    laws.INVERSE_GAMMA: Prior(_with_log(-1), _inverse_gamma),
    laws.BETA: Prior(_logs, _beta),
    laws.UNIFORM: Prior(_logs, lambda ops, a, b, _zero, one: _beta(ops, a, b, one, one)),
    laws.GAUSSIAN: Prior(_powers, _normal),
    laws.NORMAL: Prior(_powers, lambda ops, a, b, m, sd: _normal(ops, a, b, m, ops.square(sd))),
}


class _NoClosedFormError(Exception):
    pass


class Collapse:
    """If `bounded`, each new term has an evident upper bound, as integration needs."""

    def __init__(self, speller: Speller, budget: Budget, bounded: bool) -> None:
        self.speller, self.signs, self.graph = speller, speller.signs, speller.graph
        self.ops, self.budget, self.bounded = _Terms(self.signs), budget, bounded
        self.ops.bounded = bounded
        self._tested = 0  # The variables in the condition.

    def __call__(self, terms: Sequence[Node], others: list[Node]) -> tuple[list[Node], list[Node]]:
        """New terms, and `others` on the posterior variables. The first is the condition."""
        graph, signs = self.graph, self.signs
        nodes = postorder(terms, lambda n: type(n) is not Var)
        candidates = [node for node in nodes if type(node) is Var and self._has_prior(node)]
        parents = union(signs.mask(arg) for node in nodes if type(node) is Var for arg in node.args)
        candidates = [z for z in candidates if not signs.mask(z) & parents & signs.bits[z]]
        if not candidates:
            return list(terms), others
        self._tested, allowed = signs.mask(others[0]), union(map(signs.mask, candidates))
        if any(type(node) is Pending for node in postorder(others[:1])):
            self._tested = -1  # What is not yet ground may bound any variable.
        counts: Counter[Node] = Counter()
        mentions: dict[Node, list[Node]] = defaultdict(list)

        def admit(term: Node, count: int = 1) -> None:
            for variable in () if counts[term] else signs.variables_in(signs.mask(term) & allowed):
                mentions[variable].append(term)
            counts[term] += count

        for term in terms:
            for part, count in self._factors(term):
                admit(part, count)
        posteriors: dict[Node, Node] = {}
        settled = 0  # Variables that a posterior reads, which must stay as they are.
        for z in reversed(candidates):
            own = {term: counts[term] for term in mentions[z] if counts[term]}
            try:
                if own and not signs.bits[z] & settled:
                    new, posteriors[z] = self._collapsed(z, own)
                    settled |= signs.mask(posteriors[z])
                    for term in own:
                        del counts[term]
                    for term, count in new:
                        admit(term, count)
            except _NoClosedFormError:
                continue
        if not posteriors:
            return list(terms), others
        return list(counts.elements()), graph.substitute(others, posteriors)

    def _factors(self, term: Node) -> list[tuple[Node, int]]:
        """The log of a product of shares, such as a Dirichlet's entry, is a term for each."""
        parts, offset = flattened(term)
        apart = not offset and all(
            type(count) is int and count > 0 and self.signs.range(part)[1] <= 0
            for count, part in parts
        )
        return [(part, int(count)) for count, part in parts] if apart else [(term, 1)]

    def _has_prior(self, z: Var) -> bool:
        if z.family not in PRIORS:
            return False
        return z.family is not laws.UNIFORM or list(map(number_of, z.args)) == [0, 1]

    def _collapsed(self, z: Var, own: dict[Node, int]) -> tuple[list[tuple[Node, int]], Node]:
        """The terms that take the place of z's own, with their counts, and its posterior."""
        graph, signs, ops = self.graph, self.signs, self.ops
        needs = z.family.requirements(ops, *map(ops.wrap, z.args))
        if signs.defined(z) is not graph.true or not all(
            signs.positive(ops.node(need.value)) for need in needs
        ):
            raise _NoClosedFormError
        statistics, rest = self._statistics(z, own)
        random = [n for x in statistics for _, n in flattened(x)[0] if signs.varies(n)]
        varying = [term for term in rest if signs.varies(term[0]) and not switches(term[:1])]
        normal = PRIORS[z.family].statistics is _powers
        if len(random) > MOST_RANDOM_TERMS or (
            normal and (random or any(map(signs.varies, z.args)))
        ):
            raise _NoClosedFormError  # A normal's squares would cancel; `normals` avoids that.
        inputs = [*statistics, *z.args]
        variables = list(dict.fromkeys([*switches(statistics), *few_choices(signs, inputs)]))
        log, posterior = self._tabulated(z, inputs, variables, MOST_REGIONS)
        # A count with no greatest value can hide the weight's bound, as a continuous variable can.
        endless = not all(math.isfinite(end) for x in inputs for end in signs.range(x))
        if not self.bounded or not (random or varying or endless):
            return [*rest, (log, 1)], posterior
        if not math.isfinite(most := sum(count * greatest(term) for term, count in own.items())):
            raise _NoClosedFormError
        varying = varying if random or varying else rest
        whole = graph.linear([(1, log), *((count, term) for term, count in varying)])
        others = [term for term in rest if term not in varying]
        spare = sum(count * signs.range(term)[0] for term, count in others)
        if not math.isfinite(spare):
            raise _NoClosedFormError
        return [*others, (at_most(graph, whole, most - spare), 1)], posterior

    def _statistics(
        self, z: Var, own: dict[Node, int]
    ) -> tuple[list[Node], list[tuple[Node, int]]]:
        """A and B, and the parts of the terms that do not mention z."""
        graph, signs, ops, bit = self.graph, self.signs, self.ops, self.signs.bits[z]
        keys = PRIORS[z.family].statistics(ops, ops.wrap(z))
        expand = Expansion(signs, lambda node: bool(signs.mask(node) & bit))
        polynomials = []
        for term, count in own.items():
            self.budget.check()
            polynomials.append((count, polynomial := expand(self.speller(term))))
            if not polynomial.keys() <= {*keys, CONSTANT}:
                raise _NoClosedFormError
        sums = [graph.linear((n, p[key]) for n, p in polynomials if key in p) for key in keys]
        return sums, [(p[CONSTANT], n) for n, p in polynomials if CONSTANT in p]

    def _tabulated(
        self, z: Var, inputs: list[Node], variables: list[Var], room: int
    ) -> tuple[Node, Node]:
        """The log mean and posterior, by cases on `variables`. Inputs are A, B and the prior's."""
        self.budget.check()
        if not variables:
            return self._updated(z, inputs[:2], inputs[2:])
        variable, *others = variables
        if len(variables) > MOST_SWITCHES or self.signs.defined(variable) is not self.graph.true:
            raise _NoClosedFormError
        if variable.family.kind == "vector":
            raise _NoClosedFormError
        regions = Regions(self.signs, variable, inputs)
        if (room := room // len(regions.points)) < 1:
            raise _NoClosedFormError
        rows = list(zip(*map(regions.values, inputs), strict=True))
        tested, self._tested = self._tested, -1  # The region may be impossible.
        try:
            found = {
                row: self._tabulated(z, list(row), others, room) for row in dict.fromkeys(rows)
            }
        finally:
            self._tested = tested
        logs, posteriors = zip(*map(found.__getitem__, rows), strict=True)
        return regions.joined(logs), regions.joined(posteriors)

    def _updated(self, z: Var, statistics: list[Node], prior: list[Node]) -> tuple[Node, Node]:
        graph, signs, ops = self.graph, self.signs, self.ops
        if graph.null in statistics or switches(statistics):
            raise _NoClosedFormError
        if all(number_of(x) == 0 for x in statistics):
            return statistics[0], z
        update = PRIORS[z.family].update(ops, *map(ops.wrap, [*statistics, *prior]))
        if not all(signs.positive(x.node) for x in update.proper):
            if not signs.bits[z] & self._tested and any(
                signs.range(x.node)[1] <= 0 and signs.defined(x.node) is graph.true
                for x in update.proper
            ):
                raise EvidenceError(
                    f"the posterior of {z.name} is improper: the weight has no finite mean, "
                    "so it cannot be normalised",
                    z.span,
                    "the weight grows faster than the prior falls; "
                    "weaken the factor, or bound the variable",
                )
            raise _NoClosedFormError
        parameters = map(ops.node, update.parameters)
        posterior = graph.variable(z.name, update.family, parameters, (z, "posterior"), z.span)
        return update.log_mean.node, posterior
