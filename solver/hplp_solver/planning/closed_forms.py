"""Sums of independent variables whose law is known by name."""

from __future__ import annotations

from collections import defaultdict
from fractions import Fraction
from typing import NamedTuple

from hplp_solver.distributions import BINOMIAL, EXPONENTIAL, GAMMA, GAUSSIAN, POISSON
from hplp_solver.distributions.family import Family
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Node, Number, Var
from hplp_solver.normal_form.facts import is_normal, variance_of
from hplp_solver.normal_form.forms import Combination, Forms, Terms, ratio, split


class Kind(NamedTuple):
    """Terms `scale` * family(a, *others) add up to one such term, whose a is the sum of theirs."""

    family: Family
    scale: Number
    others: tuple[Number, ...] = ()


def _additive(weight: Number, node: Node) -> tuple[Kind, Number] | None:
    squared = type(node) is Apply and node.operator is op.POW and number_of(node.args[1]) == 2
    if squared and is_normal(node.args[0]):
        return Kind(GAMMA, 2 * weight * variance_of(node.args[0]), (1,)), Fraction(1, 2)
    values = [value for arg in node.args if (value := number_of(arg)) is not None]
    if type(node) is not Var or len(values) < len(node.args):
        return None
    if node.family is GAUSSIAN:
        return Kind(GAUSSIAN, 1), weight * weight * values[1]
    if node.family is EXPONENTIAL:
        return Kind(GAMMA, ratio(weight, values[0]), (1,)), 1
    if node.family is GAMMA:
        return Kind(GAMMA, weight * values[1], (1,)), values[0]
    if node.family in (POISSON, BINOMIAL):
        return Kind(node.family, weight, tuple(values[1:])), values[0]
    return None


def added_up(forms: Forms, terms: Terms) -> Terms:
    """For terms whose variables occur nowhere else."""
    shared, graph = forms.shared([node for _, node in terms]), forms.graph
    groups: dict[Kind, Terms] = defaultdict(list)
    totals: dict[Kind, Number] = defaultdict(int)
    kept: Terms = []
    for weight, node in terms:
        if not (shared and forms.free(node) & shared) and (found := _additive(weight, node)):
            groups[found[0]].append((weight, node))
            totals[found[0]] += found[1]
        else:
            kept.append((weight, node))
    for kind, group in groups.items():
        if len(group) == 1:
            kept += group
        elif kind.family is GAUSSIAN:
            scale, primitive, _ = split(forms.sum(group))
            kept.append(
                (scale, forms.normal(Combination(primitive), ratio(totals[kind], scale * scale)))
            )
        else:
            name = Combination(graph.scale(ratio(1, kind.scale), forms.sum(group)))
            parameters = map(graph.const, (totals[kind], *kind.others))
            kept.append((kind.scale, graph.variable(name, kind.family, parameters)))
    return kept
