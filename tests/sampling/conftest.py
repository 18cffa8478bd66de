from fractions import Fraction

import pytest

from hplp_solver.distributions import FAMILIES
from hplp_solver.distributions.vector import VECTOR_FAMILIES
from hplp_solver.errors import Span
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.matrices import Matrix
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.sampling import sample


class Builder(Graph):
    """A graph that takes plain numbers and lists where nodes are due."""

    def node(self, x):
        if isinstance(x, Node):
            return x
        if isinstance(x, list):
            return self.const(Matrix([[Fraction(str(v)) for v in row] for row in x]))
        return self.const(Fraction(str(x)) if isinstance(x, float) else x)

    def var(self, name, family, *parameters, guard=None):
        law = {**FAMILIES, **VECTOR_FAMILIES}[family]
        return self.variable(name, law, map(self.node, parameters), None, Span("m", 7, 1), guard)

    def eq(self, a, b):
        return self.equal(self.node(a), self.node(b))

    def lt(self, a, b):
        return self.less(self.node(a), self.node(b))

    def either(self, condition, a, b):
        return self.cases([(condition, self.node(a))], self.node(b))

    def problem(self, queries, given=(), factors=()):
        lists = (queries, given, factors)
        return Problem(self, *(tuple(Row(f"q{i}", x) for i, x in enumerate(xs)) for xs in lists))

    def ask(self, query, given=(), factors=(), **options):
        return sample(
            self.problem([query], given, factors),
            **{"n": 20_000, "seed": 1, "method": "lw", **options},
        )[0]

    def expect(self, truth, query, given=(), factors=(), **options):
        answer = self.ask(query, given, factors, **options)
        figure = answer.mean if answer.estimate is None else answer.estimate
        assert abs(figure - truth) <= 4.5 * answer.stderr + 1e-12, answer
        assert answer.stderr < 0.03 * max(1, abs(truth)), answer
        return answer


@pytest.fixture
def g():
    return Builder()


@pytest.fixture
def builder():
    return Builder
