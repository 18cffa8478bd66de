"""Variables that occur only in one combination become one variable."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from hplp_solver.distributions import LOGNORMAL
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Less, Node, Not, Number, Sum, Var, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Combination, Forms, Task, Terms, ratio, split, terms_of
from hplp_solver.normal_form.structure import atoms_of, components, has_context, union
from hplp_solver.numerics.interval import Interval
from hplp_solver.planning.case import Case
from hplp_solver.planning.closed_forms import added_up
from hplp_solver.planning.invert import invert
from hplp_solver.planning.merged import MERGED

FEW_VARIABLES = 4

Parents = dict[Node, list[tuple[Node, Number]]]  # With the weight in a sum, else 0.


def variable_for(forms: Forms, expression: Node) -> Node:
    scale, primitive, offset = split(expression)
    if type(primitive) is Var:
        return expression
    variable = forms.graph.variable(Combination(primitive), MERGED, ())
    forms.ranges[variable] = Interval(*forms.range(primitive))
    return forms.sum([(scale, variable)], offset)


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
        return [(1, part) for part in [*(variable_for(forms, part) for part in smooth), *rough]]
    middle = 1 << (len(smooth) - 1).bit_length() - 1
    share = len(rough) * middle // len(smooth)
    halves = smooth[:middle] + rough[:share], smooth[middle:] + rough[share:]
    return [(1, variable_for(forms, forms.sum((1, part) for part in half))) for half in halves]


def merged_case(case: Case) -> Case:
    """What the planner's own rewritings will make of a task, looking ahead."""
    rewritings: list[Callable[[Case], Task]] = [lambda case: invert(case.forms, case.task)]
    if "merge" in case.planner.switches:
        rewritings += [inline_sums, take_logs, merge]
    known, start, last = case.planner.merged, case.task, None
    while case.sites and case.task not in known:
        # Along a running sum, inlining again and again would gain one term each time.
        allowed = (rewrite for rewrite in rewritings if not rewrite is last is inline_sums)
        simpler = ((own, task) for own in allowed if (task := own(case)) != case.task)
        if (found := next(simpler, None)) is None:
            break
        last, case = found[0], case.of(found[1])
    end = known[start] = known[case.task] = known.get(case.task, case.task)
    return case if end == case.task else case.of(end)


def inline_sums(case: Case) -> Task:
    """A sum that only one other sum uses becomes part of it, however the program spelled them."""
    forms, task = case.forms, case.task
    nodes = postorder(task, forms.is_random)
    uses = Counter(arg for node in nodes for arg in node.args) + Counter(task)
    sums = [
        node for node in nodes if type(node) is Sum and len(node.args) > 1 and forms.is_random(node)
    ]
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
                forms.rebuild(node, [new[arg] for arg in node.args])
                if forms.is_random(node)
                else node
            )
    return Task(new[task.formula], new[task.weight])


def merge(case: Case) -> Task:
    """Merges the outermost combinations that can be."""
    forms, task = case.forms, case.task
    parents: Parents = defaultdict(list)
    for node in postorder(task, forms.is_random):
        weights = node.weights if type(node) is Sum else [0] * len(node.args)
        for weight, arg in zip(weights, node.args, strict=True):
            parents[arg].append((node, weight))
    roots = [task.formula, *(arg for _, term in terms_of(task.weight)[0] for arg in term.args)]
    replacements: dict[Node, Node] = {}
    while roots and not replacements:
        groups, roots = _groups(case, roots, parents), []
        for group in groups:
            if (merged := _merged(case, group, parents)) is None:
                roots += [arg for _, node in group if type(node) is not Var for arg in node.args]
            else:
                (weight, first), *others = group
                replacements[first] = forms.graph.scale(ratio(1, weight), merged)
                replacements |= {node: forms.zero for _, node in others}
    return forms.substitute(task, replacements) if replacements else task


def _groups(case: Case, roots: list[Node], parents: Parents) -> list[Terms]:
    """The outermost modules; those that occur in the same sums, in proportion, go together."""
    forms = case.forms

    def mergeable(node: Node) -> bool:
        private = node in case.modules and not forms.mask(node) & (CONTEXT | forms.levels)
        return private and not node.boolean

    groups: dict[Hashable, Terms] = defaultdict(list)
    for node in filter(
        mergeable, postorder(roots, lambda n: forms.is_random(n) and not mergeable(n))
    ):
        lead = parents[node][0][1]
        if all(weight for _, weight in parents[node]):
            column = tuple((parent, ratio(weight, lead)) for parent, weight in parents[node])
            groups[column].append((lead, node))
        else:
            groups[node].append((1, node))
    return list(groups.values())


def _merged(case: Case, group: Terms, parents: Parents) -> Node | None:
    """The group's sum in fewer variables, if that pays."""
    forms, formula, first = case.forms, case.task.formula, group[0][1]
    mask = union(forms.free(node) for _, node in group)
    # A few boxes beat a table, and many boxes beat a table that is no convolution.
    size = (case.free & ~forms.choices).bit_count() + 2 * has_context(forms, case.task)
    tabulate = "tables" in case.planner.switches and (
        size > FEW_VARIABLES or (size > 2 and _convolves(forms, group))
    )
    if mask.bit_count() == 1 and (
        type(first) is Var or not tabulate or not _beside_others(forms, first, parents)
    ):
        return None
    terms, offset = flattened(forms.graph.linear(group))
    terms = added_up(forms, terms)
    literal = formula.args[0] if type(formula) is Not else formula
    if tabulate and mask == case.free and case.plain and type(literal) is Less:
        terms = _halves(forms, terms)  # The merged variable's CDF would be this same task again.
    elif tabulate and forms.smooth(whole := forms.sum(terms)):
        terms = [(1, variable_for(forms, whole))]
    merged = forms.sum(terms, offset)
    return None if forms.free(merged) == mask else merged


def _convolves(forms: Forms, group: Terms) -> bool:
    """Whether variables meet only in sums, extremes and products of positive factors."""
    for node in postorder([node for _, node in group], lambda n: forms.free(n).bit_count() > 1):
        if type(node) is not Apply or node.operator in (op.MIN, op.MAX):
            continue
        if sum(map(forms.is_random, node.args)) > 1 and (
            node.operator is not op.MUL
            or forms.shared(node.args)
            or not all(map(forms.is_positive, node.args))
        ):
            return False
    return True


def _beside_others(forms: Forms, node: Node, parents: Parents) -> bool:
    """Whether a function of one variable is a term of a sum with other variables."""
    return all(weight for _, weight in parents[node]) and any(
        forms.free(parent) != forms.free(node) for parent, _ in parents[node]
    )


def take_logs(case: Case) -> Task:
    """Bounds on products of independent positive factors are bounds on sums."""
    forms, task = case.forms, case.task
    atoms = atoms_of([task.formula])
    if not case.plain or (len(atoms) > 1 and case.free.bit_count() <= FEW_VARIABLES):
        return task
    limits: list[tuple[Less, Node, Node]] = []
    for atom in atoms:
        if type(atom) is not Less:
            return task
        (_, product), *context = terms_of(atom.args[0])[0]
        if any(forms.free(node) for _, node in context):
            return task
        bound = forms.sum([(1, atom.args[1]), *((-w, node) for w, node in context)])
        limits.append((atom, product, bound))

    def parts(node: Node) -> Terms:
        """Its factors, with their powers."""
        if type(node) is Apply and node.operator is op.MUL:
            return [(1, arg) for arg in node.args]
        power = type(node) is Apply and node.operator is op.POW and number_of(node.args[1])
        return [(power, node.args[0])] if power and forms.range(node.args[0])[0] >= 0 else []

    products = [product for _, product, _ in limits]
    nodes = postorder(products, lambda node: bool(parts(node)))
    used = dict.fromkeys([*products, *(part for node in nodes for _, part in parts(node))])
    factors = [node for node in used if not parts(node)]
    joined = any(sum(forms.is_random(part) for _, part in parts(node)) > 1 for node in nodes)
    if not joined or sum(map(forms.is_random, factors)) < 2 or forms.shared(factors):
        return task
    if not all(map(forms.is_positive, factors)):
        return task
    logs = {node: _logarithm(forms, node) for node in factors}
    for node in filter(parts, nodes):
        logs[node] = forms.sum((power, logs[part]) for power, part in parts(node))
    new: dict[Node, Node] = {}
    for atom, product, bound in limits:
        less = forms.less(logs[product], forms.apply(op.LOG, bound), atom.strict)
        new[atom] = forms.conjoin([forms.less(forms.zero, bound), less])
    return forms.substitute(task, new)


def _logarithm(forms: Forms, node: Node) -> Node:
    log = forms.apply(op.LOG, node)
    if type(node) is Var and node.family is LOGNORMAL and (sigma := number_of(node.args[1])):
        return forms.sum([(1, node.args[0]), (1, forms.normal(Combination(log), sigma * sigma))])
    return log
