"""Normal observations of any variance: their sums of squares, and the normals that they observe.

Squares are kept as squares of linear forms, since multiplied out they would cancel.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.conditioning.density import Observed, at_most, greatest, observation
from hplp_solver.conditioning.expansion import CONSTANT, Expansion, monomial
from hplp_solver.conditioning.piecewise import tabled
from hplp_solver.conditioning.signs import Signs
from hplp_solver.distributions import GAUSSIAN, NORMAL
from hplp_solver.distributions.family import Family
from hplp_solver.distributions.terms import Term, Terms
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Node, Number, Var
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.forms import split
from hplp_solver.normal_form.structure import union

MOST_REGRESSORS = 12
MOST_UPDATES = 16  # Of one variable. More are cheaper as a stack, with one more dimension.
MOST_TIED = 3  # Variables that are not normal, which taking a normal one out may tie together.

Weight = Counter[Node]  # Terms, each with its count.


class Density(NamedTuple):
    """Of a normal `residual` of mean 0, whose variance is `spread / precision`."""

    residual: Node
    spread: Node
    precision: Number
    times: int = 1


def _gram(rows: Sequence[Density], basis: Sequence[Node]) -> list[list[Fraction]]:
    """The weighted sums of products of the residuals' coefficients, with the offset last."""

    def whole(numbers: Sequence[Number]) -> tuple[np.ndarray, int]:
        unit = math.lcm(*{x.denominator for x in numbers})  # Integers are far quicker to add.
        return np.array([x.numerator * (unit // x.denominator) for x in numbers], object), unit

    table = []
    for row in rows:
        terms, offset = flattened(row.residual)
        weights = {node: weight for weight, node in terms}
        table.append([*(weights.get(node, 0) for node in basis), offset])
    columns = list(map(whole, zip(*table, strict=True)))
    shares, unit = whole([row.times * row.precision for row in rows])
    return [[Fraction((shares * x) @ y, unit * a * b) for y, b in columns] for x, a in columns]


class Normals:
    """If `bounded`, the weight keeps any evident upper bound that it has, as integration needs."""

    def __init__(self, signs: Signs, budget: Budget, bounded: bool) -> None:
        self.signs, self.graph, self.ops = signs, signs.graph, Terms(signs.graph)
        self.budget, self.bounded = budget, bounded
        self._densities: dict[Node, Density | None] = {}

    def __call__(
        self, terms: Sequence[Node], others: list[Node], absorb: bool = True
    ) -> tuple[list[Node], list[Node]]:
        """New terms, and `others` on the posterior variables. Without `absorb`, it only pools."""
        graph, signs, weight = self.graph, self.signs, Counter(terms)
        if not any(map(self._density, weight)):
            return list(terms), others
        blocked = union(
            signs.mask(own.spread if (own := self._density(term)) else term) for term in weight
        )
        seen = signs.variables_in(union(map(signs.mask, weight)) & ~blocked)
        latent = [z for z in seen if absorb and self._variance(z)]
        before = after = self._pooled(weight, 0)
        if latent:
            rest, posteriors = self._collapsed(
                latent, self._pooled(weight, union(signs.bits[z] for z in latent))
            )
            for z, posterior in posteriors.items():
                if union(map(signs.mask, others)) & signs.bits[z]:
                    others = graph.substitute(others, {z: posterior})
            if posteriors:
                after = Counter()
                for term, count in self._pooled(rest, 0).items():
                    after[term if term in before else tabled(signs, term)] += count
        if self.bounded and after is not before:
            old, new = self._sum(before - after), self._sum(after - before)
            if not math.isfinite(greatest(new)) and math.isfinite(most := greatest(old)):
                after = (after & before) + Counter([at_most(graph, new, most)])
        return [graph.scale(count, term) for term, count in after.items()], others

    def _sum(self, weight: Weight) -> Node:
        return self.graph.linear((count, term) for term, count in weight.items())

    def _spread(self, family: Family, parameter: Node) -> tuple[Node, Number] | None:
        """A normal law's variance, as a node over a number."""
        graph, signs = self.graph, self.signs
        if family not in (NORMAL, GAUSSIAN) or signs.defined(parameter) is not graph.true:
            return None
        scale, base, offset = split(parameter)
        if (value := number_of(parameter)) is not None:
            scale, base = value, graph.const(1)
        elif offset or scale < 0:
            scale, base = 1, parameter
        if family is GAUSSIAN or scale <= 0:
            return (base, 1 / Fraction(scale)) if scale > 0 else None
        root = type(base) is Apply and base.operator is op.SQRT
        return base.args[0] if root else self.ops.square(self.ops.wrap(base)).node, Fraction(
            scale
        ) ** -2

    def _variance(self, z: Var) -> Node | None:
        found = (
            len(z.args) == 2
            and self.signs.defined(z) is self.graph.true
            and self._spread(z.family, z.args[1])
        )
        return (
            self.graph.scale(1 / Fraction(found[1]), found[0])
            if found and self.signs.positive(z.args[1])
            else None
        )

    def _density(self, term: Node) -> Density | None:
        if term not in self._densities:
            self._densities[term] = None
            if type(term) is Apply and isinstance(term.operator, Observed):
                spread = self._spread(term.operator.family, term.args[-1])
                if spread and all(self.signs.defined(x) is self.graph.true for x in term.args):
                    self._densities[term] = Density(self.graph.subtract(*term.args[:2]), *spread)
        return self._densities[term]

    def _term(self, residual: Node, variance: Node) -> Node:
        return self.graph.apply(
            observation(self.graph, GAUSSIAN), residual, self.graph.const(0), variance
        )

    def _log(self, power: Number, number: Number) -> Node:
        return self.graph.scale(power, self.graph.apply(op.LOG, self.graph.const(number)))

    # Sums of squares

    def _pooled(self, weight: Weight, latent: int) -> Weight:
        """With few terms for many observations. Variables in `latent` keep terms linear in them."""
        signs, kept = self.signs, Counter[Node]()
        groups: dict[Node, dict[frozenset[Node], dict[Node, Density]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        for term, count in weight.items():
            if own := self._density(term):
                basis = frozenset(node for _, node in flattened(own.residual)[0])
                groups[own.spread][basis][term] = own._replace(times=count)
            else:
                kept[term] = count
        for spread, by_basis in groups.items():
            self.budget.check()
            largest = max(by_basis, key=len)
            for basis in [b for b in by_basis if b < largest and len(largest) <= MOST_REGRESSORS]:
                by_basis[largest] |= by_basis.pop(basis)  # As for a regression's point at 0.
            curves: dict[int, dict[Node, Density]] = defaultdict(dict)  # By their variables.
            for basis, rows in by_basis.items():
                if (
                    max(len(basis), 1) < sum(row.times for row in rows.values())
                    and len(basis) <= MOST_REGRESSORS
                ):
                    apart = not signs.mask(spread) or any(
                        signs.bits.get(node, 0) & latent for node in basis
                    )
                    kept += self._regression(
                        list(rows.values()), sorted(basis, key=lambda node: -node.id), apart
                    )
                else:
                    curves[union(map(signs.mask, basis))] |= rows
            for mask, rows in curves.items():
                if signs.mask(spread) and not mask & latent and len(rows) > mask.bit_count() + 1:
                    squares = [(row.times * row.precision, row.residual) for row in rows.values()]
                    kept += self._together(list(rows.values()), squares, 0, 0)
                else:
                    kept.update({term: row.times for term, row in rows.items()})
        return kept

    def _regression(self, rows: list[Density], basis: list[Node], apart: bool) -> Weight:
        """Completes the squares. `apart`, they would be unbounded as the variance nears 0."""
        graph, gram, size = self.graph, _gram(rows, basis), len(basis) + 1
        squares: list[tuple[Number, Node]] = []
        for i in range(size - 1):
            if pivot := gram[i][i]:
                terms = [(gram[i][j] / pivot, basis[j]) for j in range(i, size - 1)]
                squares.append((pivot, graph.linear(terms, gram[i][-1] / pivot)))
                for j in range(i + 1, size):
                    for k in range(j, size):
                        gram[j][k] -= gram[i][j] * gram[i][k] / pivot
        if not apart:
            return self._together(rows, squares, gram[-1][-1], 0)
        found = self._together(rows, [], gram[-1][-1], len(squares))
        for own, form in squares:
            variance = graph.scale(1 / Fraction(own), rows[0].spread)
            found.update([self._term(form, variance), self._log(Fraction(-1, 2), own)])
        return found

    def _together(
        self, rows: list[Density], squares: Iterable[tuple[Number, Node]], rest: Number, taken: int
    ) -> Weight:
        """n densities multiply to the n-th power of the density at their root mean square."""
        graph, ops, count = self.graph, self.ops, sum(row.times for row in rows) - taken
        total = graph.linear(((own, ops.square(ops.wrap(x)).node) for own, x in squares), rest)
        precisions: Counter[Number] = Counter()
        for row in rows:
            precisions[row.precision] += row.times
        constant = graph.add(*(self._log(Fraction(n, 2), own) for own, n in precisions.items()))
        root = ops.sqrt(ops.wrap(total) / count).node
        return Counter({self._term(root, rows[0].spread): count, constant: 1})

    # Kalman updates

    def _collapsed(self, latent: list[Var], weight: Weight) -> tuple[Weight, dict[Var, Node]]:
        """A posterior may read variables that come later among them."""
        signs, posteriors = self.signs, {}
        allowed = union(signs.bits[z] for z in latent)
        mentions: dict[Node, list[Node]] = defaultdict(list)

        def admit(terms: Iterable[Node]) -> None:
            for term in terms:
                for z in signs.variables_in(signs.mask(term) & allowed):
                    mentions[z].append(term)

        admit(weight)
        for z in sorted(latent, key=lambda z: (len(mentions[z]), -z.id)):
            self.budget.check()
            own = {term: weight[term] for term in mentions[z] if weight[term]}
            if found := self._updated(z, self._pooled(Counter(own), allowed), allowed):
                for term in own:
                    del weight[term]
                admit(term for term in found[0] if not weight[term])
                weight.update(found[0])
                posteriors[z] = found[1]
            allowed &= ~signs.bits[z]
        return weight, posteriors

    def _updated(self, z: Var, own: Weight, latent: int) -> tuple[Weight, Node] | None:
        """The terms that take the place of z's own, and its posterior."""
        graph, signs, ops, bit = self.graph, self.signs, self.ops, self.signs.bits[z]
        found = Counter({term: n for term, n in own.items() if not signs.mask(term) & bit})
        terms = list((own - found).elements())
        tied = union(map(signs.mask, terms)) & ~latent
        if not 0 < len(terms) <= MOST_UPDATES or (
            len(terms) > 1 and (tied & ~signs.continuous or tied.bit_count() > MOST_TIED)
        ):
            return None
        expand, zero = Expansion(signs, lambda node: bool(signs.mask(node) & bit)), graph.const(0)
        lines = []  # Slope, intercept and variance.
        for density in map(self._density, terms):
            if (
                not density
                or signs.mask(density.spread) & bit
                or not signs.positive(density.spread)
            ):
                return None
            line = expand(density.residual)
            if not line.keys() <= {CONSTANT, monomial(z)}:
                return None
            slope, intercept = (ops.wrap(line.get(key, zero)) for key in (monomial(z), CONSTANT))
            lines.append((slope, intercept, ops.wrap(density.spread) / density.precision))
        # The prior comes last, so that along a chain one term alone reads the link before.
        prior = self._variance(z)
        assert prior
        lines.append((ops.constant(1), -ops.wrap(z.args[0]), ops.wrap(prior)))
        slope, intercept, variance = lines.pop(
            next(i for i, line in enumerate(lines) if number_of(line[0].node))
        )
        found[(-ops.log(ops.abs(slope))).node] += 1
        mean, variance = -intercept / slope, variance / ops.square(slope)
        for slope, intercept, noise in lines:
            total = ops.square(slope) * variance + noise
            found[self._term((slope * mean + intercept).node, total.node)] += 1
            mean, variance = _update(ops, mean, variance, slope, intercept, noise)
        parameters = tabled(signs, mean.node), tabled(signs, variance.node)
        return found, graph.variable(z.name, GAUSSIAN, parameters, (z, "posterior"), z.span)


def _update(
    ops: Terms, mean: Term, variance: Term, slope: Term, intercept: Term, noise: Term
) -> tuple[Term, Term]:
    """Given that slope * z + intercept is noise. Each share has a tight range as it is written."""
    square = ops.square(slope)
    kept, gain = 1 / (1 + square * variance / noise), slope / (square + noise / variance)
    return kept * mean - gain * intercept, 1 / (1 / variance + square / noise)
