"""Large formulas whose atoms share a few variables, as in a fault tree with uncertain rates.

The planner bounds each group's joint law, a small integral, and the discrete engines combine them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from hplp_solver import discrete
from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete.signatures import Pass, Place, Result
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.nodes import Node, Var, postorder
from hplp_solver.ir.problem import Bounds, Problem, Row, Tolerance
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.mass import Mass
from hplp_solver.refinement import solve
from hplp_solver.refinement.companion import excess
from hplp_solver.refinement.groups import Group, anonymous
from hplp_solver.refinement.options import Outlook, SolverOptions
from hplp_solver.refinement.parameters import check_random_parameters
from hplp_solver.refinement.propositional import with_flips
from hplp_solver.refinement.session import Pausing

MOST_NODES, COMPILING_WORK = 1_000_000, 20_000_000
FIRST_WIDTH, WIDER, MOST_COUNTS = 512, 8, 1 << 26  # The last is states times groups.
FIRST_ERROR, LEAST_ERROR = 2e-3, 1e-12  # Of the tables, relative to each entry.
LEAST_GAIN, MOST_GAIN = 4, 100  # By which that error falls from one round to the next.
NEGLIGIBLE = 1e-200
TOO_TIED = "many events share uncertain variables, and only their likelier combinations are counted"

Rounds = Iterator[list[Bounds] | None]


def refine(
    problem: Problem, groups: list[Group], tolerance: Tolerance, options: SolverOptions
) -> Rounds:
    """Yields None to give other work a turn, and returns when it can do no better."""
    graph, budget = problem.graph, options.budget
    outcomes = []
    for group in groups:
        outcomes.append(group.outcomes())
        yield None
    # Apart from its guard a variable may be invalid, and then an atom has no law of its own.
    atoms = postorder(anonymous(graph, atoms[0]) for group in groups for atoms in group.classes)
    check_random_parameters(graph, [n for n in atoms if type(n) is Var], budget, lambda *_: True)
    options = replace(options, check_parameters=False, pausing=True, outlook=Outlook())
    asked = list(dict.fromkeys(chain.from_iterable(outcomes)))
    laws = Problem(graph, tuple(Row("", node) for node in asked))
    alone = all(group.shape == [2] for group in groups)
    parts = problem, groups, budget
    method = partial(_as_flips, *parts) if alone else _Signatures(*parts).bounds
    error, entries, rows = FIRST_ERROR, [], [Bounds(0.0, 1.0)]
    while error > LEAST_ERROR:
        for entries in solve.probabilities(laws, Tolerance(NEGLIGIBLE, error), options):  # noqa: B007
            yield None
        found = dict(zip(asked, entries, strict=True))
        tables = [g.table([found[n] for n in ns]) for g, ns in zip(groups, outcomes, strict=True)]
        for step in method(tables, tolerance):
            rows = step or rows
            yield step
        error /= min(max(2 * max(excess(row, tolerance) for row in rows), LEAST_GAIN), MOST_GAIN)


def _as_flips(
    problem: Problem, groups: list[Group], budget: Budget, tables: list[Interval], close: Tolerance
) -> Rounds:
    """Where no atoms share a variable, each is a flip."""
    chances = {}
    for group, table in zip(groups, tables, strict=True):
        rare = bool(table.hi[1] < table.hi[0])
        mass = Mass.between(float(table.lo[int(rare)]), float(table.hi[int(rare)]))
        if problem.evidence and mass.hi and not mass.lo:
            raise UnsupportedError("the evidence may be impossible")
        chances[group.classes[0][0]] = rare, *mass.fractions()
    plain = with_flips(problem, chances)
    return discrete.refine(plain.graph, plain.query_nodes(), plain.condition(), close, budget)


class _Signatures:
    def __init__(self, problem: Problem, groups: list[Group], budget: Budget) -> None:
        self.problem, self.budget, self.width = problem, budget, FIRST_WIDTH
        self.most_width = MOST_COUNTS // (sum(group.shape != [2] for group in groups) + 32)
        self.places = {
            atom: Place(index, kind)
            for index, group in enumerate(groups)
            for kind, atoms in enumerate(group.classes)
            for atom in atoms
        }
        self.passes: dict[Node, Pass] = {}

    def _mass(self, formula: Node, tables: list[Interval]) -> Pausing[Result]:
        if formula not in self.passes:
            blocks = [[atom] for atom in self.places]
            with self.budget.allowing(COMPILING_WORK):
                diagram = discrete.diagram(formula, blocks, self.budget, MOST_NODES)
            if diagram is None:
                raise UnsupportedError("the formula's BDD is too large")
            self.passes[formula] = Pass(diagram, self.places, self.budget)
        return (yield from self.passes[formula].run(tables, self.width))

    def bounds(self, tables: list[Interval], tolerance: Tolerance) -> Rounds:
        """Carries ever more states, while they and not the tables are what is lacking."""
        graph, evidence = self.problem.graph, self.problem.condition()
        while True:
            rows, lacking = [], False
            for query in self.problem.query_nodes():
                masses = []
                for case in [query] if evidence is graph.true else [query, graph.negate(query)]:
                    mass, settled = yield from self._mass(graph.conjoin([case, evidence]), tables)
                    lacking |= settled > (mass.hi - mass.lo) / 2
                    masses.append(Mass.between(float(mass.lo), float(mass.hi)))
                if len(masses) == 1:
                    rows.append(Bounds(*masses[0].probability(), note=TOO_TIED))
                elif any(mass.lo for mass in masses):
                    rows.append(Bounds(*masses[0].share(masses[1]).probability(), note=TOO_TIED))
                else:  # The evidence may be impossible.
                    rows.append(Bounds(0.0, 1.0))
            yield rows
            if not lacking:
                return
            self.width *= WIDER
            if self.width > self.most_width:
                raise Stopped("precision")
