"""Variables that occur only in one combination become one variable."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from fractions import Fraction

from hplp_solver import operators as op
from hplp_solver.bounds.forms import (
    CONTEXT,
    Forms,
    Task,
    Terms,
    flattened,
    is_normal,
    ratio,
    split,
    terms_of,
    variance_of,
)
from hplp_solver.bounds.planning.structure import (
    components,
    free_in,
    has_context,
    shared_bits,
    union,
)
from hplp_solver.distributions import BINOMIAL, EXPONENTIAL, GAMMA, GAUSSIAN, LOGNORMAL, POISSON
from hplp_solver.distributions.family import Family
from hplp_solver.graph import number_of
from hplp_solver.interval import Interval
from hplp_solver.nodes import Apply, Less, Node, Not, Number, Sum, Var, postorder


@dataclass(frozen=True)
class Combination:
    """The name of a variable that stands for an expression."""

    expression: Node


class Merged(Family):
    """The law of a combination that has no point masses. The planner derives its CDF."""

    name = "merged"
    kind = "continuous"
    parameters = ()


MERGED = Merged()


def _variable_for(forms: Forms, expression: Node) -> Node:
    scale, primitive, offset = split(expression)
    if type(primitive) is Var:
        return expression
    variable = forms.graph.variable(Combination(primitive), MERGED, ())
    forms.ranges[variable] = Interval(*forms.range(primitive))
    return forms.sum([(scale, variable)], offset)


def unmerged(forms: Forms, formula: Node) -> Node:
    """With each merged variable spelled out again."""
    while merged := [
        v
        for v in forms.variables_in(forms.free(formula))
        if isinstance(v.name, Combination) and v.family is MERGED
    ]:
        [formula] = forms.graph.substitute([formula], {v: v.name.expression for v in merged})  # type: ignore[attr-defined]
    return formula


def _additive(
    forms: Forms, weight: Number, node: Node
) -> tuple[tuple[Family, Number, Number], Number] | None:
    """For a term whose law is closed under sums: what must agree, and the parameter that adds up.

    What must agree is the family, the term's scale, and a second parameter.
    """
    if (
        type(node) is Apply
        and node.operator is op.POW
        and number_of(node.args[1]) == 2
        and is_normal(node.args[0])
    ):
        return (GAMMA, 2 * weight * variance_of(node.args[0]), 1), Fraction(1, 2)
    values = [value for arg in node.args if (value := number_of(arg)) is not None]
    if type(node) is not Var or not values or len(values) < len(node.args):
        return None
    if node.family is GAUSSIAN:
        return (GAUSSIAN, 1, 0), weight * weight * values[1]
    if node.family is EXPONENTIAL:
        return (GAMMA, ratio(weight, values[0]), 1), 1
    if node.family is GAMMA:
        return (GAMMA, weight * values[1], 1), values[0]
    return (
        ((node.family, weight, values[-1] if node.family is BINOMIAL else 0), values[0])
        if node.family in (POISSON, BINOMIAL)
        else None
    )


def _in_closed_form(forms: Forms, terms: Terms) -> Terms:
    """Adds up independent normals, gammas of one scale, Poissons, and binomials of one chance."""
    shared, graph = shared_bits(forms.free(node) for _, node in terms), forms.graph
    groups: dict[tuple[Family, Number, Number], list[tuple[Number, Node, Number]]] = defaultdict(
        list
    )
    kept: Terms = []
    for weight, node in terms:
        if not forms.free(node) & shared and (found := _additive(forms, weight, node)):
            groups[found[0]].append((weight, node, found[1]))
        else:
            kept.append((weight, node))
    for (family, scale, second), group in groups.items():
        parts, total = (
            [(weight, node) for weight, node, _ in group],
            sum(own for _, _, own in group),
        )
        if len(group) == 1:
            kept += parts
        elif family is GAUSSIAN:
            scale, primitive, _ = split(forms.sum(parts))
            kept.append((scale, forms.normal(Combination(primitive), ratio(total, scale * scale))))
        else:
            name = Combination(graph.scale(ratio(1, scale), forms.sum(parts)))
            parameters = [total] if family is POISSON else [total, second]
            kept.append((scale, graph.variable(name, family, map(graph.const, parameters))))
    return kept


def _halves(forms: Forms, terms: Terms) -> Terms:
    """A long sum is a balanced tree of convolutions, in which equal halves are computed once."""
    clusters = [
        forms.sum(cluster) for cluster in components(terms, lambda term: forms.free(term[1]))
    ]
    smooth = [cluster for cluster in clusters if forms.smooth(cluster)]
    if len(clusters) < 2:
        return terms

    def likeness(cluster: Node) -> tuple[object, ...]:
        scale, primitive, _ = split(cluster)
        laws = [
            (v.family.name, [arg.id for arg in v.args])
            for v in forms.variables_in(forms.free(primitive))
        ]
        return laws, scale

    smooth.sort(key=likeness)
    rough = sorted((cluster for cluster in clusters if not forms.smooth(cluster)), key=likeness)
    if len(smooth) < 2:  # Terms with point masses are then taken one by one, by branching.
        return [(1, part) for part in [*(_variable_for(forms, part) for part in smooth), *rough]]
    middle = 1 << (len(smooth) - 1).bit_length() - 1
    share = len(rough) * middle // len(smooth)
    halves = smooth[:middle] + rough[:share], smooth[middle:] + rough[share:]
    return [(1, _variable_for(forms, forms.sum((1, part) for part in half))) for half in halves]


def inline_sums(forms: Forms, task: Task) -> Task:
    """A sum that only one other sum uses becomes part of it, however the program spelled them."""
    nodes = postorder(task, lambda n: bool(forms.free(n)))
    uses = Counter(arg for node in nodes for arg in node.args) + Counter(task)
    sums = [node for node in nodes if type(node) is Sum and len(node.args) > 1 and forms.free(node)]
    inner = {arg for node in sums for arg in node.args if type(arg) is Sum and uses[arg] == 1}
    if not inner:
        return task
    new: dict[Node, Node] = {}
    for node in nodes:
        if type(node) is Sum and not inner.isdisjoint(node.args) and node not in inner:
            stack: Terms = [(1, node)]
            terms: Terms = []
            while stack:
                scale, part = stack.pop()
                for weight, arg in terms_of(part)[0]:
                    (stack if arg in inner else terms).append((scale * weight, arg))
            new[node] = forms.sum(((weight, new[arg]) for weight, arg in terms), node.offset)
        elif node not in inner:
            new[node] = (
                forms.rebuild(node, [new[arg] for arg in node.args]) if forms.free(node) else node
            )
    return Task(new[task.formula], new[task.weight])


def merge(forms: Forms, task: Task, modules: set[Node], tables: bool) -> Task:
    """Returns the task itself if nothing merges. Without `tables`, only closed forms do."""
    literal = task.formula.args[0] if type(task.formula) is Not else task.formula
    everything = free_in(forms, task) if type(literal) is Less and task.weight is forms.zero else 0
    size = (free_in(forms, task) & ~forms.choices).bit_count() + 2 * has_context(forms, task)
    roots = [task.formula, *(arg for _, term in terms_of(task.weight)[0] for arg in term.args)]
    parents: dict[Node, list[tuple[Node, Number]]] = defaultdict(list)
    for node in postorder(task, lambda n: bool(forms.free(n))):
        weights = node.weights if type(node) is Sum else [0] * len(node.args)
        for weight, arg in zip(weights, node.args, strict=True):
            parents[arg].append((node, weight))

    def mergeable(node: Node) -> bool:
        return (
            node in modules and not node.boolean and not forms.mask(node) & (CONTEXT | forms.levels)
        )

    replacements: dict[Node, Node] = {}
    while roots and not replacements:  # The outermost combinations first.
        groups: dict[Hashable, Terms] = defaultdict(list)
        for node in filter(
            mergeable, postorder(roots, lambda n: bool(forms.free(n)) and not mergeable(n))
        ):
            lead = parents[node][0][1]
            if all(weight for _, weight in parents[node]):
                groups[tuple((parent, ratio(w, lead)) for parent, w in parents[node])].append(
                    (lead, node)
                )
            else:
                groups[node].append((1, node))
        roots = []
        for group in groups.values():
            mask = union(forms.free(node) for _, node in group)
            first, alone = group[0][1], mask.bit_count() == 1
            # A few boxes beat a table, and many boxes beat a table that is no convolution.
            small = not tables or size <= (2 if _convolves(forms, group) else 4)
            if alone and (type(first) is Var or small or not _beside_others(forms, first, parents)):
                continue
            old, offset = flattened(forms.graph.linear(group))
            terms = _in_closed_form(forms, old)
            if not small and mask == everything:
                terms = _halves(forms, terms)
            elif not small and forms.smooth(forms.sum(terms)):
                terms = [(1, _variable_for(forms, forms.sum(terms)))]
            new = forms.sum(terms, offset)
            if forms.free(new) == mask:
                roots += [arg for _, node in group if type(node) is not Var for arg in node.args]
                continue
            replacements |= {node: forms.zero for _, node in group}
            replacements[first] = forms.graph.scale(ratio(1, group[0][0]), new)
    return forms.substitute(task, replacements) if replacements else task


def _convolves(forms: Forms, group: Terms) -> bool:
    """Whether variables meet only in sums, extremes and products of positive factors."""
    for node in postorder([node for _, node in group], lambda n: forms.free(n).bit_count() > 1):
        if (
            type(node) is Apply
            and node.operator not in (op.MIN, op.MAX)
            and sum(map(bool, map(forms.free, node.args))) > 1
        ):
            if (
                node.operator is not op.MUL
                or any(forms.range(arg)[0] < 0 for arg in node.args)
                or shared_bits(map(forms.free, node.args))
            ):
                return False
    return True


def _beside_others(
    forms: Forms, node: Node, parents: dict[Node, list[tuple[Node, Number]]]
) -> bool:
    """Whether a function of one variable is a term of a sum with other variables."""
    return all(weight for _, weight in parents[node]) and any(
        forms.free(parent) != forms.free(node) for parent, _ in parents[node]
    )


def take_logs(forms: Forms, task: Task) -> Task:
    """A bound on a product of independent positive factors is a bound on a sum."""
    atom = task.formula.args[0] if type(task.formula) is Not else task.formula
    if type(atom) is not Less or task.weight is not forms.zero:
        return task
    (_, product), *context = terms_of(atom.args[0])[0]
    if any(forms.free(node) for _, node in context) or type(product) is not Apply:
        return task
    factors: Terms = []
    stack: Terms = [(1, product)]
    while stack and len(factors) < 1000:
        power, node = stack.pop()
        if type(node) is Apply and node.operator is op.MUL:
            stack += [(power, arg) for arg in node.args]
        elif (
            type(node) is Apply
            and node.operator is op.POW
            and (own := number_of(node.args[1]))
            and forms.range(node.args[0])[0] >= 0
        ):
            stack.append((power * own, node.args[0]))
        else:
            factors.append((power, node))
    random = [node for _, node in factors if forms.free(node)]
    positive = all(forms.is_positive(node) for _, node in factors)
    if stack or len(random) < 2 or not positive or shared_bits(map(forms.free, random)):
        return task
    bound = forms.sum([(1, atom.args[1]), *((-w, node) for w, node in context)])
    total = forms.sum((power, _logarithm(forms, node)) for power, node in factors)
    less = forms.less(total, forms.apply(op.LOG, bound), atom.strict)
    return forms.substitute(task, {atom: forms.conjoin([forms.less(forms.zero, bound), less])})


def _logarithm(forms: Forms, node: Node) -> Node:
    log = forms.apply(op.LOG, node)
    if type(node) is Var and node.family is LOGNORMAL and (sigma := number_of(node.args[1])):
        return forms.sum([(1, node.args[0]), (1, forms.normal(Combination(log), sigma * sigma))])
    return log
