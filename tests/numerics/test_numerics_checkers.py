"""The checkers catch what a faulty pass could make."""

import pytest

from hplp_solver.distributions import FLIP, NORMAL
from hplp_solver.ir.check import MalformedError, check_ground
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.normal_form.check import check_task
from hplp_solver.normal_form.forms import Forms, Task


def normal(graph):
    return graph.variable("x", NORMAL, [graph.const(0), graph.const(1)])


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (lambda g: g.negate(normal(g)), "only a condition"),
        (lambda g: g.less(normal(Graph()), g.const(7)), "belongs to the graph"),
        (lambda g: g.equal(normal(g), g.const(0.5)), "exact"),
        (lambda g: g.variable("c", FLIP, [normal(g), normal(g)]), "arity"),
        (lambda g: g.fixpoint([g.negate(g.hole(0))])[0], "holes occur only"),
        (lambda g: g.hole(0), "outside its fixpoint"),
        (lambda g: g.less(g.slot(0), g.const(1)), "slots"),
    ],
)
def test_malformed_ground_models(make, rule):
    graph = Graph()
    with pytest.raises(MalformedError, match=rule):
        check_ground(Problem(graph, (Row("q", make(graph)),)))


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (lambda g, x: g.less(g.scale(2, x), g.const(1)), "primitive is compared"),
        (lambda g, x: g.less(g.divide(g.const(1), x), g.const(1)), "powers"),
        (lambda g, x: g.equal(x, g.const(1)), "index variable"),
        (lambda g, x: g.less(g.linear([(2, x), (1, g.slot(0))]), g.const(1)), "weight 1"),
    ],
)
def test_formulas_outside_the_normal_form(make, rule):
    forms = Forms(Graph())
    with pytest.raises(MalformedError, match=rule):
        check_task(forms, Task(make(forms.graph, normal(forms.graph)), forms.zero))
