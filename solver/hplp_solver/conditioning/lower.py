"""Rewrites a ground model in the normal form of `forms`.

A value becomes a list of options, whose conditions exclude each other and cover every world. While
all options are constants, arithmetic is done on them, which keeps discrete models propositional.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import accumulate, product

from hplp_solver.budget import Budget
from hplp_solver.conditioning.density import Observed, observed
from hplp_solver.conditioning.gaussian import fixed_variance
from hplp_solver.conditioning.signs import Signs
from hplp_solver.conditioning.states import States
from hplp_solver.distributions import GAUSSIAN, NORMAL, UNIFORM
from hplp_solver.distributions.family import Family
from hplp_solver.distributions.terms import Terms, invalid
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir import operators as op
from hplp_solver.ir.domains import ArgumentTest, Domain
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import (
    Apply,
    Cases,
    Const,
    CredalVar,
    Equal,
    Less,
    Node,
    Number,
    Select,
    Sum,
    Var,
    postorder,
)
from hplp_solver.ir.tallies import FEW_EVENTS, Tally
from hplp_solver.normal_form.forms import Forms

MOST_OPTIONS = 2048
FEW_PAIRS = 16
MOST_LISTED_GATES = 64 * 64
VAST = 10**280
USE_SAMPLER = "use `hplp sample`"

Options = list[tuple[Node, Node]]


def _is_symbol(node: Node) -> bool:
    return type(node) is Const and number_of(node) is None


def require_cdf(node: Var) -> None:
    family = node.family
    if family.kind == "vector" or type(family).cdf is Family.cdf:
        problem = f"bounds cannot be computed for {node.name}, whose distribution is {family.name}"
        raise UnsupportedError(problem, node.span, USE_SAMPLER)


class Lowering:
    """The counts in `unlisted` stay numbers, where others would become choices."""

    def __init__(self, forms: Forms, budget: Budget, unlisted: Container[Node] = ()) -> None:
        self._unlisted = unlisted
        self.forms, self.graph, self.budget = forms, forms.graph, budget
        self._conditions: dict[Node, Node] = {}
        self._options: dict[Node, Options] = {}
        self._numbers: dict[Node, tuple[Node, Node]] = {}
        self._tables: dict[Node, dict[Node, Node]] = {}
        self._signs = Signs(forms.graph)
        self._noises: set[Node] = set()
        self._states = States(forms.graph)

    def condition(self, node: Node) -> Node:
        self._lower(node)
        return self._conditions[node]

    def options(self, node: Node) -> Options:
        if node.boolean:
            holds = self.condition(node)
            return self._merged(
                [(holds, self.graph.true), (self.graph.negate(holds), self.graph.false)]
            )
        self._lower(node)
        return self._options[node]

    def number(self, node: Node) -> tuple[Node, Node]:
        """Where the value is a number, and that number as a single node."""
        if node not in self._numbers:
            graph, options = self.graph, self.options(node)
            numeric = [(when, value) for when, value in options if not _is_symbol(value)]
            defined = (
                graph.true
                if len(numeric) == len(options)
                else graph.disjoin(when for when, _ in numeric)
            )
            self._numbers[node] = (
                defined,
                graph.cases(numeric[:-1], numeric[-1][1] if numeric else self.forms.zero),
            )
        return self._numbers[node]

    def _lower(self, root: Node) -> None:
        conditions, options = self._conditions, self._options
        if root in conditions or root in options:
            return
        nodes = postorder([root], lambda n: n not in conditions and n not in options)
        self._states.search(nodes)
        for node in nodes:
            if node not in conditions and node not in options:
                self.budget.check()
                if type(node) in (Var, Cases, Select, Sum, Apply) or (
                    not node.args and not node.boolean
                ):
                    found = self._value(node)
                    if node.boolean:
                        conditions[node] = self.graph.disjoin(
                            when for when, value in found if value is self.graph.true
                        )
                    else:
                        options[node] = found
                else:
                    conditions[node] = self._condition(node)
                if node in self._states.found:
                    self._keep_whole(node)

    def _keep_whole(self, state: Node) -> None:
        """As options, a chain's state would have conditions that each hold its whole history."""
        options = self._options[state]
        values = [value for _, value in options if value is not self.graph.null]
        if not self._is_fixed(options) and not any(map(_is_symbol, values)):
            defined, number = self.number(state)
            self._options[state] = self._guarded(defined, self._plain(number))
            self.forms.states.add(number)

    def _merged(self, options: Iterable[tuple[Node, Node]]) -> Options:
        conditions: dict[Node, list[Node]] = defaultdict(list)
        for when, value in options:
            if when is not self.graph.false:
                conditions[value].append(when)
        if len(conditions) <= 1:
            return [(self.graph.true, next(iter(conditions), self.graph.null))]
        return [(self.graph.disjoin(whens), value) for value, whens in conditions.items()]

    def _within(self, branches: Iterable[tuple[Node, Options]]) -> Options:
        conjoin = self.graph.conjoin
        return self._merged(
            (conjoin([outer, when]), value)
            for outer, options in branches
            for when, value in options
        )

    def _guarded(self, defined: Node, options: Options) -> Options:
        if defined is self.graph.true:
            return options
        return self._within(
            [(defined, options), (self.graph.negate(defined), self._plain(self.graph.null))]
        )

    def _plain(self, value: Node) -> Options:
        return [(self.graph.true, value)]

    def _is_fixed(self, options: Options) -> bool:
        return not any(self.forms.packed(value) for _, value in options)

    # Conditions

    def _condition(self, node: Node) -> Node:
        graph, forms = self.graph, self.forms
        if type(node) not in (Less, Equal):
            return graph.rebuild(node, [self._conditions[arg] for arg in node.args])
        if type(node) is Less:
            return self._compared(node, lambda a, b: forms.less(a, b, node.strict))
        table = self._table(node.args[0])
        same = [
            graph.conjoin([table[value], when])
            for when, value in self.options(node.args[1])
            if value in table
        ]
        if all(type(value) is Const for arg in node.args for value in self._table(arg)):
            return graph.disjoin(same)
        equal = self._compared(
            node, lambda a, b: forms.conjoin([forms.less(a, b, False), forms.less(b, a, False)])
        )
        return graph.disjoin([*same, equal])

    def _table(self, node: Node) -> dict[Node, Node]:
        if node not in self._tables:
            self._tables[node] = {value: when for when, value in self.options(node)}
        return self._tables[node]

    def _compared(self, node: Node, compare: Callable[[Node, Node], Node]) -> Node:
        sides = [
            [option for option in self.options(arg) if not _is_symbol(option[1])]
            for arg in node.args
        ]
        few = MOST_OPTIONS * 8 if all(map(self._is_fixed, sides)) else FEW_PAIRS
        if min(map(len, sides)) > 1 and math.prod(map(len, sides)) > few:
            sides = [[self.number(arg)] for arg in node.args]
        graph, ways = self.graph, []
        for y, b in sides[1]:
            holds = graph.disjoin(graph.conjoin([x, compare(a, b)]) for x, a in sides[0])
            ways.append(graph.conjoin([y, holds]))
        return graph.disjoin(ways)

    # Values

    def _value(self, node: Node) -> Options:
        graph = self.graph
        match node:
            case Var():
                return self._variable(node)
            case Cases():
                branches = []
                none: Node = graph.true
                for when, value in [*node.branches(), (graph.true, node.args[-1])]:
                    branches.append(
                        (graph.conjoin([none, self.condition(when)]), self.options(value))
                    )
                    none = graph.conjoin([none, graph.negate(self.condition(when))])
                return self._within(branches)
            case Select():
                key = node.args[0]
                table: dict[Node, Node] = dict(zip(node.keys, node.args[1:], strict=False))
                if all(type(value) is Const for value in self._table(key)):
                    chosen = [
                        (when, table.get(value, node.args[-1])) for when, value in self.options(key)
                    ]
                else:
                    chosen = [
                        (self.condition(graph.equal(key, own)), value)
                        for own, value in table.items()
                    ]
                    chosen.append(
                        (graph.negate(graph.disjoin(when for when, _ in chosen)), node.args[-1])
                    )
                return self._within((when, self.options(value)) for when, value in chosen)
            case Sum():
                return self._sum(node)
            case Apply() if not node.operator.numeric:
                return self._folded(node)
            case Apply():
                return self._applied(node.args, lambda args: self._apply(node, args))
            case CredalVar():
                raise UnsupportedError(
                    f"{node.name} is credal, so it has no single mean or distribution",
                    node.owner.span,
                    "use `hplp query`, without observed values or unbounded recursion",
                )
        return self._plain(node)

    def _folded(self, node: Apply) -> Options:
        """A function of matrices or other symbols, which has to be exact in every case."""
        graph, options = self.graph, [self.options(arg) for arg in node.args]
        if math.prod(map(len, options)) <= MOST_OPTIONS:
            cases = [
                (graph.conjoin(w for w, _ in case), graph.rebuild(node, [v for _, v in case]))
                for case in product(*options)
            ]
            if all(type(value) is Const for _, value in cases):
                return self._merged(cases)
        raise UnsupportedError(
            f"bounds cannot be computed through the function {node.operator.name}", hint=USE_SAMPLER
        )

    def _applied(
        self, args: Sequence[Node], function: Callable[[Sequence[Node]], Options]
    ) -> Options:
        """A function of numbers: case by case if they are constants, and else symbolically."""
        graph, options = self.graph, [self.options(arg) for arg in args]
        if all(map(self._is_fixed, options)) and math.prod(map(len, options)) <= MOST_OPTIONS:
            cases = [
                (graph.conjoin(when for when, _ in case), [value for _, value in case])
                for case in product(*options)
            ]
            return self._within(
                (
                    when,
                    self._plain(graph.null) if any(map(_is_symbol, values)) else function(values),
                )
                for when, values in cases
            )
        numbers = [self.number(arg) for arg in args]
        return self._guarded(
            graph.conjoin(defined for defined, _ in numbers),
            function([value for _, value in numbers]),
        )

    def _sum(self, node: Sum) -> Options:
        graph, forms = self.graph, self.forms
        total = self._plain(graph.const(node.offset))
        if self._stays_a_tally(node):
            forms.has_tallies = True
        elif all(self._is_fixed(self.options(arg)) for arg in node.args):
            for weight, arg in zip(node.weights, node.args, strict=True):
                self.budget.check()
                if (
                    len(total) > MOST_OPTIONS
                    or len(total) * len(self.options(arg)) > 32 * MOST_OPTIONS
                ):
                    break
                total = self._merged(
                    (
                        graph.conjoin([x, y]),
                        graph.null
                        if _is_symbol(a) or _is_symbol(b)
                        else forms.sum([(1, a), (weight, b)]),
                    )
                    for x, a in total
                    for y, b in self.options(arg)
                )
            else:
                return total
        defined, values = zip(*map(self.number, node.args), strict=True)
        return self._guarded(
            graph.conjoin(defined),
            self._plain(forms.sum(zip(node.weights, values, strict=True), node.offset)),
        )

    def _stays_a_tally(self, node: Sum) -> bool:
        """Listing the values of a count of n events takes n gates for each value."""
        if len(node.args) <= FEW_EVENTS or not (tally := Tally.of(self.graph, node)):
            return False
        masks = (self.forms.mask(self.condition(event)) for _, event in tally.votes)
        gates = len(node.args) * min(tally.total, 2 ** len(node.args))
        return gates > MOST_LISTED_GATES or any(m & ~self.forms.choices for m in masks)

    def _apply(self, node: Apply, args: Sequence[Node]) -> Options:
        operator = node.operator
        if isinstance(operator, Observed):
            inside, log = observed(self.forms, operator.family, args[0], args[1:])
            valid = not self._is_invalid(operator.family, args[1:])
            return self._guarded(inside if valid else self.graph.false, self._plain(log))
        if not (operator.interval and operator.domain):  # Only samples can go through it.
            value = self.graph.apply(operator, *args)  # Where it is NaN, this test is undecided.
            return self._guarded(self.forms.less(value, self.graph.const(VAST)), self._plain(value))
        inside = self._domain(operator.domain, args)
        if type(inside) is not Const and self._signs.within_domain(node):
            inside = self.graph.true
        return self._guarded(inside, self._plain(self.forms.apply(operator, *args)))

    def _domain(self, domain: Domain, args: Sequence[Node]) -> Node:
        graph, forms = self.graph, self.forms

        def holds(requirement: ArgumentTest) -> Node:
            x, relation = args[requirement.position], requirement.relation
            if relation != "whole":
                low, high = (x, graph.const(requirement.limit))[:: 1 if "<" in relation else -1]
                return forms.less(low, high, strict="=" not in relation)
            if (grain := forms.grain(x)) is not None and grain.denominator == 1:
                return graph.true
            return (
                graph.false if forms.smooth(x) else forms.less(x, forms.apply(op.FLOOR, x), False)
            )

        return forms.conjoin(forms.disjoin(map(holds, clause)) for clause in domain.clauses)

    # Random variables

    def _is_invalid(self, family: Family, parameters: Sequence[Node]) -> bool:
        """For fixed parameters. Random ones are checked with their probabilities, elsewhere."""
        if any(map(self.forms.mask, parameters)):
            return False
        return any(wrong is self.graph.true for wrong, _ in invalid(self.graph, family, parameters))

    def _variable(self, node: Var) -> Options:
        graph, forms, family = self.graph, self.forms, node.family
        require_cdf(node)
        if graph.has_matrices:
            from hplp_solver.distributions.chains import as_flips  # Few programs need it.

            if flips := as_flips(graph, node):
                return self.options(flips)
        normal = family in (NORMAL, GAUSSIAN)
        if normal and (variance := fixed_variance(family, node.args[1])):
            defined, mean = self.number(node.args[0])
            return self._guarded(defined, self._normal(node, mean, variance))
        fixed = all(self._is_fixed(self.options(arg)) for arg in node.args)
        rational = all(type(value) is Const for arg in node.args for _, value in self.options(arg))
        if (
            family.kind == "continuous"
            and node not in self._noises
            and not (fixed and (rational or not normal))
        ):
            ops = Terms(graph)
            if noise := family.noise(ops, *map(ops.wrap, node.args)):
                base = graph.variable(
                    node.name,
                    noise.family,
                    map(ops.node, noise.parameters),
                    (node, "noise"),
                    node.span,
                )
                self._noises.add(base)
                forms.noises.add((node, "noise"))
                options = self.options(ops.node(noise.shape(ops.wrap(base))))
                if len(options) == 1 and type(value := options[0][1]) is Apply:
                    forms.aliases[value] = node
                return options
        return self._applied(node.args, lambda args: self._drawn(node, args))

    def _normal(self, node: Var, mean: Node, variance: Number) -> Options:
        noise = self.forms.normal(node.name, variance, (node, mean))
        self.forms.centres[noise] = mean
        return self._plain(self.forms.sum([(1, mean), (1, noise)]))

    def _kept_valid(self, node: Var, args: Sequence[Node]) -> Sequence[Node]:
        """A variable is integrated even where it has no value, so it needs some law there."""
        graph, forms, family = self.graph, self.forms, node.family
        broken = [self.condition(when) for when, _ in invalid(graph, family, node.args)]
        wrong = graph.disjoin([*broken, *(graph.negate(self.number(arg)[0]) for arg in node.args)])
        if wrong is graph.false:
            return args
        fixed = [arg for arg in args if not forms.mask(arg)]
        spare = [forms.sum([(1, x)], step) for x in [*fixed, forms.zero] for step in (1, 0, -1)]
        for usable in product(*(spare if forms.mask(arg) else [arg] for arg in args)):
            if not invalid(graph, family, usable):
                pairs = zip(usable, args, strict=True)
                return [graph.cases([(wrong, other)], arg) for other, arg in pairs]
        return args  # A constant parameter is invalid, which has been reported.

    def _drawn(self, node: Var, args: Sequence[Node]) -> Options:
        """The variable, given its parameters in normal form."""
        graph, forms, family = self.graph, self.forms, node.family
        random = any(map(forms.mask, args))
        if not random and tuple(args) != node.args and self._is_invalid(family, args):
            return self._plain(graph.null)
        if family in (NORMAL, GAUSSIAN) and (variance := fixed_variance(family, args[1])):
            return self._normal(node, args[0], variance)
        if node not in self._unlisted and (listed := forms.listed(node, args)):
            return self._merged(listed)
        if random and family.kind in ("boolean", "index"):
            return choice_by_thresholds(forms, node, args)
        args = self._kept_valid(node, args) if random else args
        if family is GAUSSIAN:  # In normal form, that family is kept for centred, fixed normals.
            family, args = NORMAL, [args[0], forms.apply(op.SQRT, args[1])]
        variable = (
            node
            if tuple(args) == node.args
            else graph.variable(node.name, family, args, node, node.span)
        )
        if variable.boolean:
            return [(variable, graph.true), (graph.negate(variable), graph.false)]
        if family.kind == "index":
            values = [graph.const(i) for i, weight in enumerate(args) if weight is not forms.zero]
            return self._merged((graph.equal(variable, value), value) for value in values)
        return self._plain(variable)


def choice_by_thresholds(forms: Forms, variable: Var, weights: Sequence[Node]) -> Options:
    """A flip or a categorical, as the range that a uniform number falls in."""
    graph = forms.graph
    draw = graph.variable(
        variable.name, UNIFORM, [forms.zero, graph.const(1)], (variable, "noise"), variable.span
    )
    forms.noises.add((variable, "noise"))
    if variable.boolean:
        under = forms.less(draw, weights[0])
        return [(under, graph.true), (graph.negate(under), graph.false)]
    edges = accumulate(weights[:-1], lambda a, b: forms.sum([(1, a), (1, b)]))
    unders = [graph.false, *(forms.less(draw, edge) for edge in edges), graph.true]
    passed = accumulate(map(graph.negate, unders), lambda a, b: graph.conjoin([a, b]))
    return [
        (graph.conjoin([none, under]), graph.const(i))
        for i, (none, under) in enumerate(zip(passed, unders[1:], strict=False))
    ]
