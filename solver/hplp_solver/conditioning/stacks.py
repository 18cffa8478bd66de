"""Stacks the like terms of a weight, so that any number of observations is one array operation.

What can be summed beforehand is: a polynomial in the data leaves its moments, and exponentials that
are linear in one quantity leave a function of that quantity alone. The rest stays a sum over rows.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction

import numpy as np

from hplp_solver.conditioning.density import Observed
from hplp_solver.conditioning.expansion import CONSTANT, Expansion, Monomial, Polynomial, monomial
from hplp_solver.conditioning.signs import Signs
from hplp_solver.conditioning.spelling import Speller
from hplp_solver.conditioning.sums import LogSumExp, Rows, RowSum, Shared, Stack
from hplp_solver.conditioning.tails import LogMass
from hplp_solver.conditioning.templates import MOST_DEPTH, Shapes, Template, TemplateRow, column
from hplp_solver.distributions import GAUSSIAN, NORMAL
from hplp_solver.distributions.terms import Terms as Arithmetic
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Apply, Node, Number, Slot, Sum, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.forms import Forms, Terms, ratio, split
from hplp_solver.numerics.interval import INF, Interval, outward
from hplp_solver.numerics.sums import bounded_sum

ALONE_DEPTH = 2  # A term by itself is opened only as far as its logs may cancel.
FEW_TERMS = 4
FEW_LAWS = 6  # Rows that share so few sets of parameters, as in a test at three loads, go by set.


def stacked(forms: Forms, weight: Node, final: bool = False) -> Node:
    """An equal weight. If `final`, it has no free variable, and comes out ready to be evaluated."""
    memo: _Stacker | None = forms.graph.memo.get((_Stacker, final))
    if memo is None or memo.forms is not forms:
        memo = forms.graph.memo[_Stacker, final] = _Stacker(forms, final)
    return memo(weight)


class _Stacker:
    """A function of a sum, such as a root mean square, has stacks of its own."""

    def __init__(self, forms: Forms, final: bool) -> None:
        self.forms, self.final = forms, final
        self._inside: dict[Node, Node] = {}  # With the sums under its functions stacked.
        self._stacked: dict[Node, Node] = {}
        self._laws: set[Node] = set()  # Densities and masses, and sums that have one.

    def __call__(self, weight: Node) -> Node:
        inside, laws = self._inside, self._laws
        for node in postorder([weight], lambda n: type(n) in (Sum, Apply) and n not in inside):
            if node in inside:
                continue
            args = list(node.args)
            if type(node) is Apply:
                laws.update([node] * bool(_data(node.operator)))
                args = list(map(self._operand, args))
            elif type(node) is Sum:
                laws.update([] if laws.isdisjoint(args) else [node])
                args = [inside[arg] for arg in args]
            inside[node] = self.forms.rebuild(node, args)
        return self._of_sum(inside[weight])

    def _operand(self, node: Node) -> Node:
        inner = self._inside[node]
        long = type(inner) is Sum and len(split(inner)[1].args) >= FEW_TERMS
        return self._of_sum(inner) if long or (self.final and node in self._laws) else inner

    def _of_sum(self, node: Node) -> Node:
        if node not in self._stacked:
            self._stacked[node] = _stacked_terms(self.forms, node, self.final)
        return self._stacked[node]


def _stacked_terms(forms: Forms, weight: Node, final: bool) -> Node:
    terms, offset = flattened(weight)
    shapes, kept = Shapes(forms), []
    groups: dict[Hashable, list[tuple[Number, Node, TemplateRow]]] = defaultdict(list)
    for count, term in terms:
        if type(term) is not Apply or isinstance(term.operator, Stack) or not forms.mask(term):
            kept.append((count, _formula(forms.graph, term) if final else term))
        else:
            row = shapes.of(term, 0 if len(terms) > 1 else MOST_DEPTH)
            groups[row.shape, count > 0, _is_at_an_end(term)].append((count, term, row))
    for group in groups.values():
        for rows in _by_law(group):
            kept += _stack(shapes, rows, final)
    if set(kept) == set(terms):
        return weight
    return (
        forms.graph.null if any(n is forms.graph.null for _, n in kept) else forms.sum(kept, offset)
    )


def _is_at_an_end(term: Apply) -> bool:
    """Of a support, perhaps, where a density's formula takes the log of 0."""
    operator = term.operator
    if not isinstance(operator, Observed) or operator.family.kind != "continuous":
        return False
    return number_of(term.args[0]) == 0 and operator.family.support(*term.args[1:])[0] == 0


def _by_law(
    group: list[tuple[Number, Node, TemplateRow]],
) -> list[list[tuple[Number, Node, TemplateRow]]]:
    laws = defaultdict(list)
    for row in group:
        term = row[1]
        assert type(term) is Apply
        laws[term.args[_data(term.operator) :]].append(row)
    return list(laws.values()) if len(laws) <= min(FEW_LAWS, len(group) // 4) else [group]


def _data(operator: op.Operator) -> int:
    """How many arguments come before the parameters."""
    if isinstance(operator, LogMass):
        return operator.has_low + operator.has_high
    return int(isinstance(operator, Observed))


def _formula(graph: Graph, term: Node) -> Node:
    """NULL is the logarithm of 0."""
    if type(term) is not Apply or not isinstance(term.operator, Observed):
        return term
    ops = Arithmetic(graph)
    return ops.node(term.operator.family.log_density(ops, *map(ops.wrap, term.args)))


def _stack(shapes: Shapes, rows: list[tuple[Number, Node, TemplateRow]], final: bool) -> Terms:
    forms, (count, first, _) = shapes.forms, rows[0]
    assert type(first) is Apply
    operator = first.operator
    if len(rows) == 1:
        if not final or not _data(operator):
            return [(count, first)]
        normal = isinstance(operator, Observed) and operator.family in (NORMAL, GAUSSIAN)
        if normal and not forms.mask(first.args[-1]):  # Then the formula's own range is tight.
            return [(count, _formula(forms.graph, first))]
    alone = [shapes.of(first, MOST_DEPTH - ALONE_DEPTH)] if len(rows) == 1 else []
    template = Template(shapes, alone or [row for _, _, row in rows])
    if len(rows) > 1 and not (template.finite and len(rows) > len(template.features)):
        return [term for row in rows for term in _stack(shapes, [row], final)]
    scale = count if len(rows) == 1 else 1 if count > 0 else -1
    return [(scale, _Summed(template, [ratio(own, scale) for own, _, _ in rows]).node())]


class _Parameters(Signs):
    """Knows the ranges of a template's slots, and that a law's parameters are valid."""

    def __init__(self, template: Template) -> None:
        super().__init__(template.graph)
        graph, operator, ops = self.graph, template.operator, Arithmetic(self.graph)
        for index, feature in enumerate(template.features):
            self.ranges[graph.slot(index)] = Interval(*template.forms.range(feature))
        if isinstance(operator, Observed | LogMass):
            parameters = map(ops.wrap, template.operands[_data(operator) :])
            for need in operator.family.requirements(ops, *parameters):
                # Where one is 0 instead, the logs that this allows have the right limits.
                if self.mask(node := ops.node(need.value)):
                    self.ranges[node] = enclose(node, self.ranges).clip(0.0, INF)
                    self._positive[node] = True

    def range(self, node: Node) -> tuple[float, float]:
        extent = enclose(node, self.ranges)
        return float(extent.lo), float(extent.hi)


class _Summed:
    """The sum over a template's rows, each as often as `counts` says."""

    def __init__(self, template: Template, counts: Sequence[Number]) -> None:
        self.template, self.graph, self.signs = template, template.graph, _Parameters(template)
        self.total = sum(counts)
        lo, hi = np.array([(x.lo, x.hi) for x in map(Interval.exact, counts)]).T
        self.counts = Interval(lo, hi)
        self.values = dict(template.columns)  # By row, of the nodes that read no slot.
        self._by_row = set(template.columns)  # The nodes that read a column.
        self._deviations: set[Monomial] = set()

    def node(self) -> Node:
        graph, template = self.graph, self.template
        each = graph.apply(template.operator, *template.operands)
        if is_law := bool(_data(template.operator)):
            assert type(each) is Apply
            each = Speller(self.signs).formula(each)
        if each is graph.null:
            return each
        extents = tuple(map(template.forms.range, template.features))
        key = Stack, template.operator, each, *template.operands, self.total, extents
        if key not in graph.memo:
            slots = list(map(graph.slot, range(len(template.features))))
            rows = self._rows(template.operands, slots) if is_law else None
            law = template.operator if is_law else None
            graph.memo[key] = Stack.of(self._formula(each), law, rows, extents)
        return graph.apply(graph.memo[key], *template.features)

    def _formula(self, each: Node) -> Node:
        graph = self.graph
        if not self.template.columns:
            return graph.scale(self.total, each)
        self._note([each])
        shared = self._shared(each)
        [each] = graph.substitute([each], shared)
        self._note([each])
        centred = Expansion(self.signs, self._by_row.__contains__, self._centred)
        (terms, offset), parts, rest = flattened(each), [], []
        for weight, term in terms:
            exponential = type(term) is Apply and term.operator is op.EXP and term in self._by_row
            if found := (exponential and self._exponentials(term)) or self._moments(centred(term)):
                parts.append((weight, found))
            else:
                rest.append((weight, term))
        if rest:
            total, marked = graph.linear(rest), set(shared.values())
            inner = postorder([total], lambda n: n not in marked)
            args = [node for node in inner if type(node) is Slot or node in marked]
            parts.append((1, graph.apply(RowSum.of(self._rows([total], args)), *args)))
        return graph.linear(parts, offset * self.total)

    def _note(self, roots: Sequence[Node]) -> None:
        for node in postorder(roots):
            self._by_row.update([] if self._by_row.isdisjoint(node.args) else [node])

    def _shared(self, each: Node) -> dict[Node, Node]:
        """The largest functions of slots alone that terms with data read, each marked as shared."""
        by_row, terms = self._by_row, [term for _, term in flattened(each)[0]]
        parts = [
            node
            for node in postorder(
                by_row.intersection(terms), lambda n: n in by_row or type(n) is Sum
            )
            if type(node) is Apply and node not in by_row and self.signs.mask(node)
        ]
        return {part: self.graph.apply(Shared.of(i), part) for i, part in enumerate(parts)}

    def _rows(self, nodes: Sequence[Node], args: Sequence[Node]) -> Rows:
        """With a slot for each of `args`, then for each largest part that reads columns alone."""
        graph, mask, by_row = self.graph, self.signs.mask, self._by_row
        self._note(nodes)
        parts = [
            n for n in postorder(nodes, lambda n: bool(mask(n))) if n in by_row and not mask(n)
        ]
        slots = tuple(map(graph.slot, range(len(args) + len(parts))))
        inner = graph.substitute(nodes, dict(zip([*args, *parts], slots, strict=True)))
        columns = tuple(enclose(part, self.values) for part in parts)
        shared, own = slots[: len(args)], slots[len(args) :]
        return Rows(tuple(inner), own, columns, self.counts, self.total, shared)

    def _number(self, value: Interval) -> Node | None:
        if not math.isfinite(value.hi - value.lo):
            return None
        return self.graph.enclosed(object(), Fraction(value.lo), Fraction(value.hi))

    def _centred(self, node: Node) -> Polynomial | None:
        """Data as their mean plus deviations, so that their moments do not cancel."""
        if self.signs.mask(node):
            return None
        values, one = enclose(node, self.values), self.graph.const(1)
        mean = (bounded_sum(values * self.counts) / self.total).clip(
            values.lo.min(), values.hi.max()
        )
        if (centre := self._number(mean)) is None or not np.isfinite(values.hi - values.lo).all():
            return {monomial(node): one}
        deviation = column(self.graph, values - mean, self.values)
        self._deviations.add(monomial(deviation))
        return {CONSTANT: centre, monomial(deviation): one}

    def _data_of(self, key: Monomial) -> Interval | None:
        """A monomial's values, if it reads no slot."""
        product = Interval.point(np.ones(len(self.counts.lo)))
        for factor, power in sorted(key, key=lambda item: item[0].id):
            if self.signs.mask(factor):
                return None
            product *= outward.power(enclose(factor, self.values), Interval.exact(power))
        return product if np.isfinite(product.hi - product.lo).all() else None

    def _moments(self, polynomial: Polynomial) -> Node | None:
        graph = self.graph
        parts = [graph.scale(self.total, polynomial.get(CONSTANT, graph.const(0)))]
        for key, coefficient in polynomial.items():
            if key and key not in self._deviations:  # These add up to 0.
                data = self._data_of(key)
                if not (moment := data and self._number(bounded_sum(data * self.counts))):
                    return None
                parts.append(graph.multiply(moment, coefficient))
        return graph.add(*parts)

    def _exponentials(self, term: Node) -> Node | None:
        """The sum of exp(a + offsets + slopes * x), if the rows vary in no other way."""
        graph, mask = self.graph, self.signs.mask

        def whole(node: Node) -> Polynomial | None:
            return None if mask(node) else {monomial(node): graph.const(1)}

        polynomial = dict(Expansion(self.signs, self._by_row.__contains__, whole)(term.args[0]))
        shared = polynomial.pop(CONSTANT, graph.const(0))
        offsets = outward.log(self.counts)
        slopes: dict[Node, Interval] = {}
        for key, coefficient in polynomial.items():
            if (data := self._data_of(key)) is None:
                return None
            terms, offset = flattened(coefficient)
            offsets += data * offset
            for weight, node in terms:
                if mask(node):
                    slopes[node] = data * weight + slopes.get(node, 0)
                else:
                    offsets += data * enclose(node) * weight
        if len(slopes) > 1 or not np.isfinite(offsets.hi - offsets.lo).all():
            return None
        x, own = next(iter(slopes.items()), (graph.const(0), offsets * 0))
        top = float(own.hi.max())  # Taken out, it leaves a function that falls.
        rest = graph.apply(LogSumExp.of(offsets, (own - top).clip(-INF, 0.0)), x)
        return graph.apply(op.EXP, graph.add(shared, graph.scale(Fraction(top), x), rest))
