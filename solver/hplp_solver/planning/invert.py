"""Solves constraints for what they constrain, wherever the outermost function is monotone."""

from __future__ import annotations

from collections.abc import Callable

from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Cases, Const, Less, Node, Number, Sum, Var
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.forms import Forms, Task, ratio, terms_of
from hplp_solver.normal_form.formulas import in_normal_form
from hplp_solver.normal_form.structure import atoms_of, union
from hplp_solver.planning.case import Case

MOST_PATHS = 3000


def _solve(forms: Forms, term: Node, bound: Node, strict: bool) -> Node | None:
    """`term` < `bound`, one function further in; `bound` has no free variable."""
    graph, zero, less = forms.graph, forms.zero, forms.less
    if type(term) is Sum:
        terms, offset = terms_of(term)
        return less(forms.sum([*terms, (-1, bound)], offset), zero, strict)
    if type(term) is Cases and (
        forms.free(term).bit_count() == 1 or not any(map(forms.switches, term.args))
    ):
        return forms.disjoin(
            forms.conjoin([when, less(value, bound, strict)]) for when, value in forms.options(term)
        )
    if type(term) is not Apply:
        return None
    inner = term.args[0]
    if term.operator.extreme:
        join = forms.conjoin if term.operator.extreme > 0 else forms.disjoin
        return join(less(arg, bound, strict) for arg in graph.candidates(term))
    if term.operator.inverse:
        return _solve_monotone(forms, term.operator, inner, bound, strict)
    match term.operator:
        case op.FLOOR:
            sign = -1 if strict else 1
            whole = forms.apply(op.FLOOR, graph.scale(sign, bound))
            return less(inner, forms.sum([(sign, whole)], 0 if strict else 1))
        case op.POW if (exponent := number_of(term.args[1])) is not None:
            return _solve_power(forms, inner, exponent, bound, strict)
        case op.MUL if not all(map(forms.free, term.args)):
            inner, factor = sorted(term.args, key=lambda arg: not forms.is_random(arg))
            return _solve_multiple(forms, inner, factor, bound, strict)
        case op.MUL if type(bound) is Const and forms.free(inner) & forms.free(term.args[1]):
            for top, other in (term.args, term.args[::-1]):  # A share such as a / (a + b).
                bottom = forms.power(other, -1)
                if type(bottom) is Sum and forms.is_positive(bottom):
                    return less(top, graph.multiply(bound, bottom), strict)
    return None


def _solve_monotone(
    forms: Forms, operator: op.Operator, inner: Node, bound: Node, strict: bool
) -> Node:
    """The function reaches neither end of its image: a square root is a power in normal form."""
    graph, (least, most) = forms.graph, operator.image
    over_least = graph.true if least is None else forms.less(graph.const(least), bound)
    under_most = graph.true if most is None else forms.less(bound, graph.const(most))
    solved = graph.conjoin([over_least, under_most])
    if solved is not graph.false:
        assert operator.inverse
        root = in_normal_form(forms, operator.inverse, bound)
        low, high = (inner, root)[:: operator.monotone]
        solved = forms.conjoin([solved, forms.less(low, high, strict)])
    return forms.disjoin([graph.negate(under_most), solved])


def _solve_multiple(forms: Forms, inner: Node, factor: Node, bound: Node, strict: bool) -> Node:
    less, negate = forms.less, forms.graph.negate
    positive, negative = less(forms.zero, factor), less(factor, forms.zero)
    quotient = forms.apply(op.DIV, bound, factor)
    return forms.disjoin([
        forms.conjoin([positive, less(inner, quotient, strict)]),
        forms.conjoin([negative, less(quotient, inner, strict)]),
        forms.conjoin([negate(positive), negate(negative), less(forms.zero, bound, strict)]),
    ])  # fmt: skip


def _solve_power(forms: Forms, base: Node, exponent: Number, bound: Node, strict: bool) -> Node:
    graph, less, zero = forms.graph, forms.less, forms.zero

    def for_positive(base: Node, bound: Node, strict: bool) -> Node:
        root = forms.power(bound, ratio(1, exponent))
        if exponent > 0:
            return forms.conjoin([less(zero, bound, strict), less(base, root, strict)])
        return forms.conjoin([less(zero, bound), less(root, base, strict)])

    if exponent.denominator > 1 or forms.range(base)[0] >= 0:
        return for_positive(base, bound, strict)
    if exponent % 2 == 0:
        return for_positive(forms.apply(op.ABS, base), bound, strict)
    negative = less(base, zero)
    mirrored = graph.negate(for_positive(graph.scale(-1, base), graph.scale(-1, bound), not strict))
    return forms.disjoin([
        forms.conjoin([graph.negate(negative), for_positive(base, bound, strict)]),
        forms.conjoin([negative, mirrored]),
    ])  # fmt: skip


def _step(forms: Forms, atom: Less) -> Node | None:
    terms, _ = terms_of(atom.args[0])
    free = [term for term in terms if forms.is_random(term[1])]
    if len(free) == 1 and type(free[0][1]) is not Var:
        bound = forms.sum([(1, atom.args[1]), *((-w, node) for w, node in terms[1:])])
        return _solve(forms, free[0][1], bound, atom.strict)  # Its weight is 1, since it is first.
    if len(free) > 1 and (mask := union(forms.free(node) for _, node in free)).bit_count() == 1:
        [variable] = forms.variables_in(mask)
        if line := forms.affine(atom.args[0], variable):
            return _solve_multiple(
                forms, variable, line[0], forms.subtract(atom.args[1], line[1]), atom.strict
            )
    return None


def _rewritten(
    forms: Forms, task: Task, step: Callable[[Forms, Less], Node | None], most: int
) -> Task | None:
    """Rewrites atoms until none changes; None if that takes more than `most` steps."""
    done = forms.irreducible[step]
    while most >= 0:
        atoms = [
            atom for atom in atoms_of([task.formula]) if atom not in done and type(atom) is Less
        ]
        steps = {
            atom: (step(forms, atom) if forms.is_random(atom) else None) or atom for atom in atoms
        }
        done.update(atom for atom in atoms if steps[atom] is atom)
        changes: dict[Node, Node] = {atom: new for atom, new in steps.items() if new is not atom}
        if not changes:
            return task
        most -= len(changes)
        task = forms.substitute(task, changes)
    return None


def invert(forms: Forms, task: Task) -> Task:
    return _rewritten(forms, task, _step, 10**9) or task


def _distribute(forms: Forms, atom: Less) -> Node | None:
    terms = flattened(atom.args[0])[0] if atom.args[0] in forms.kinked else []
    for weight, term in reversed(terms):
        if type(term) is Apply and term in forms.kinked and forms.is_random(term):
            rest = forms.sum(other for other in terms if other[1] is not term)
            join = forms.conjoin if term.operator.extreme * weight > 0 else forms.disjoin
            return join(
                forms.less(forms.sum([(weight, arg), (1, rest)]), atom.args[1], atom.strict)
                for arg in forms.graph.candidates(term)
            )
    return None


def paths(forms: Forms, task: Task, most: int) -> Task:
    """max(a, b) + c < t becomes one constraint for each path, unless there are over `most`."""
    return _rewritten(forms, task, _distribute, most) or task


def distribute_extremes(case: Case) -> Task:
    """Each path has fewer variables."""
    return paths(case.forms, case.task, MOST_PATHS)
