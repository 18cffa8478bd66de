"""The discrete choices under a ground model, named as the program names them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Container, Hashable, Sequence
from typing import NamedTuple

from hplp.languages.prolog.decisions import choice_of
from hplp.languages.prolog.syntax.writer import write
from hplp.languages.prolog.terms import operands
from hplp.output.values import python_value
from hplp.questions.grounding import Grounder, Question
from hplp_solver.budget import Budget
from hplp_solver.conditioning.unfold import Unfolding
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.conditional_tables import ancestry, table_of
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import NULL, Const, Lookup, Node, Pending, Var, by_id, postorder
from hplp_solver.ir.parts import branches_of
from hplp_solver.ir.problem import Problem, Row

QUOTED_OR_COMMA = re.compile(r"""('[^']*'|"[^"]*")|, """)


class Subject(NamedTuple):
    """A node, and the entries of an assignment for each of its values."""

    row: Row
    entries: Callable[[Const], dict[str, Hashable]]


def _compact(name: str) -> str:
    """As ProbLog prints an atom, with no space after a comma."""
    return QUOTED_OR_COMMA.sub(lambda match: match[1] or ",", name)


def subject(row: Row, typed: Container[str] = ()) -> Subject:
    """A variable that does not exist has no entry."""
    name = row.label if row.label in typed else _compact(row.label)
    return Subject(row, lambda c: {} if c.value is NULL else {name: python_value(c.value)})


def choice_subjects(graph: Graph, variables: Sequence[Var], atoms: bool = False) -> list[Subject]:
    """A choice is named after its head. Unless it is that atom, or `atoms`, its line is added."""
    heads = {v: [write(h) for h in operands(v.name, ";")] for v in variables}
    uses = Counter(name for names in heads.values() for name in names)
    defined = {} if atoms else {write(label): n for n, label in graph.labels.items() if n.boolean}
    instances = Counter((choice_of(v), name) for v, names in heads.items() for name in names)
    seen = Counter[str]()

    def named(variable: Var, index: int, name: str) -> str:
        node = variable if variable.boolean else graph.equal(variable, graph.const(index))
        if uses[name] > 1 or defined.get(name, node) is not node:
            line = variable.span.line if variable.span else 0
            key = variable.tag[1] if instances[choice_of(variable), name] > 1 else ()  # type: ignore[index]
            values = ", ".join(write(term) for term in key if term is not None)
            name += f" (line {line}{': ' * bool(values)}{values})"
        return _numbered(_compact(name), seen)

    def of(variable: Var) -> Subject:
        names = [named(variable, *pair) for pair in enumerate(heads[variable])]

        def entries(value: Const) -> dict[str, Hashable]:
            if variable.boolean:
                return {names[0]: value.value}
            return {name: value.value == i for i, name in enumerate(names)}

        return Subject(Row(names[0], variable, variable.span), entries)

    return list(map(of, variables))


def _numbered(name: str, seen: Counter[str]) -> str:
    seen[name] += 1
    return name if seen[name] == 1 else f"{name} #{seen[name]}"


def all_choices(
    grounder: Grounder, question: Question, budget: Budget
) -> tuple[Problem, list[Subject]]:
    """Those that the evidence and the queries depend on. Continuous variables are left out."""
    problem = grounder.ground(question, budget, tables=True)
    graph, rows = problem.graph, problem.evidence + problem.log_weights + problem.queries
    nodes = postorder(roots := [row.node for row in rows])
    tables = ancestry(list(filter(None, map(table_of, nodes))))
    if any(type(node) in (Pending, Lookup) and not table_of(node) for node in nodes):
        nodes = _unfolded(graph, roots, budget)
    variables = [
        n for n in nodes if type(n) is Var and n.family.kind not in ("continuous", "vector")
    ]
    asked = [table.name for table in tables]
    if grounder.source.language in ("blog", "dblog"):  # Only its queries show objects by name.
        known = set(graph.labels.values())
        asked = [v.name for v in variables if v.name in known and "..." not in str(v.name)]  # type: ignore[misc]
    found: list[Subject] = []
    if asked:
        names = Question(tuple(dict.fromkeys(asked)), question.given, "value")
        problem = grounder.ground(names, budget, tables=True)
        if problem.graph is not graph:  # It was ground anew, so its variables are others.
            return problem, list(map(subject, problem.queries))
        found = [subject(row) for row in problem.queries if _is_discrete(row.node)]
    done = {own.row.label for own in found}
    rest = [v for v in variables if not choice_of(v) and str(v.name) not in done]
    found += choice_subjects(graph, list(filter(choice_of, variables)))
    return problem, found + _declared(graph, rest)


def _unfolded(graph: Graph, roots: list[Node], budget: Budget) -> list[Node]:
    """The variables, as the front end made them, of a model that is ground on demand."""
    found = []
    for level in 0, 1:
        unfolding = Unfolding(graph, level, budget)
        nodes = set(postorder(unfolding(roots)))
        found.append([old for old, new in unfolding.variables.items() if new in nodes])
        if not any(type(node) is Pending for node in nodes):
            break
    else:
        # A circle that no world follows stays pending, but holds no further variable.
        if set(found[0]) != set(found[1]):
            hint = "name the variables that matter, with `hplp map`"
            raise UnsupportedError("there is no end to the choices that this depends on", hint=hint)
    return sorted(found[-1], key=by_id)


def _declared(graph: Graph, variables: Sequence[Var]) -> list[Subject]:
    """The draws that several declarations make for one name are summed into that name's value."""
    values = {id(label): node for node, label in reversed(graph.labels.items())}
    found: dict[Node, Var] = {}
    for variable in variables:
        node = values.get(id(variable.name)) or _with_labels(graph, variable)
        found.setdefault(node if _is_discrete(node) else variable, variable)
    seen = Counter[str]()
    return [subject(Row(_numbered(str(v.name), seen), node, v.span)) for node, v in found.items()]


def _with_labels(graph: Graph, variable: Var) -> Node:
    """PCLP labels the test for each value, as `name = value`, and not the value itself."""
    indices = map(graph.const, range(len(variable.args) * (variable.family.kind == "index")))
    labels = [graph.labels.get(graph.equal(variable, index)) for index in indices]
    if not labels or not all(str(label).startswith(f"{variable.name} = ") for label in labels):
        return variable
    return graph.pick(variable, [graph.const(str(x).rpartition(" = ")[2]) for x in labels])


def _is_discrete(root: Node) -> bool:
    stack = [root]
    for node in stack:
        stack += branches_of(node)
    return not any(type(node) is Var and node.family.kind == "continuous" for node in stack)
