"""Translates a condition for Z3, as SMT-LIB text: far quicker than building terms call by call."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import z3

from hplp_solver.budget import Budget
from hplp_solver.ir import operators
from hplp_solver.ir.domains import ArgumentTest, Domain
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    CredalVar,
    Enclosed,
    Equal,
    Fixpoint,
    Hole,
    Less,
    Loop,
    Node,
    Not,
    Number,
    Or,
    Pending,
    Select,
    Slot,
    Sum,
    Var,
    postorder,
)
from hplp_solver.ir.parts import support_of

WORK_PER_LINE = 300  # Z3 counts its own steps, which take from 0.2 to 10 microseconds.
LONGEST_TIMEOUT = 4e6  # Seconds: Z3 keeps milliseconds in 32 bits.
MAX_EXPONENT = 16
MAX_BITS = 10_000  # Python refuses to print much longer integers.
NUMBER = "0.0"  # The tag of every number. Any other value is tagged by the id of its Const.


class TaggedValue(NamedTuple):
    tag: str
    number: str = "0.0"  # Matters only where the tag is NUMBER.


def decide(graph: Graph, formula: Node, budget: Budget, work: int) -> bool | None:
    script = Script(graph)
    for node in postorder([formula]):
        budget.check()
        script.add(node)
    script.require(script.truths[formula])
    solver = z3.SimpleSolver(ctx=z3.Context())  # A context must stay in one thread.
    solver.set("rlimit", work + WORK_PER_LINE * len(script.lines))
    if (seconds := budget.seconds_left()) < LONGEST_TIMEOUT:  # Past it, `check` below raises.
        solver.set("timeout", max(int(1000 * seconds), 0) + 2)
    solver.set("ctrl_c", False)  # Z3 would swallow the signal.
    solver.from_string("\n".join(script.lines))
    verdict = solver.check()
    budget.work += solver.statistics().get_key_value("rlimit count")
    if verdict == z3.unsat:
        return False
    budget.check()
    return True if verdict == z3.sat and script.exact else None


def _call(function: str, args: Iterable[str]) -> str:
    return f"({function} {' '.join(args)})"


def _real(whole: int) -> str:
    return f"(- {-whole}.0)" if whole < 0 else f"{whole}.0"


def _domain(domain: Domain) -> str:
    """About the arguments {0} and {1}."""

    def holds(requirement: ArgumentTest) -> str:
        x, relation = f"{{{requirement.position}}}", requirement.relation
        return (
            f"(is_int {x})"
            if relation == "whole"
            else f"({relation} {x} {_real(requirement.limit)})"
        )

    clauses = [_call("or", map(holds, clause)) for clause in domain.clauses]
    return _call("and", clauses) if clauses else "true"


def _numeric(values: Iterable[TaggedValue]) -> str:
    tests = [f"(= {value.tag} {NUMBER})" for value in values if value.tag != NUMBER]
    return _call("and", tests) if tests else "true"


def _same(a: TaggedValue, b: TaggedValue) -> str:
    return f"(and (= {a.tag} {b.tag}) (=> {_numeric([a])} (= {a.number} {b.number})))"


class Script:
    """Names each node's value. Every world gives a model; while `exact`, the converse holds."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.lines: list[str] = []
        self.exact = True
        self.truths: dict[Node, str] = {}
        self._values: dict[Node, TaggedValue] = {}
        self._open: set[Node] = set()  # Mention a Hole, so mean something only in their Fixpoint.
        self._solutions: dict[Node, list[str]] = {}

    def require(self, condition: str) -> None:
        self.lines.append(f"(assert {condition})")

    def _name(self, sort: str, definition: str | None = None) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"(declare-const {name} {sort})")
        if definition:
            self.require(f"(= {name} {definition})")
        return name

    def _literal(self, number: Number) -> str:
        if number.numerator.bit_length() + number.denominator.bit_length() > MAX_BITS:
            self.exact = False
            return self._name("Real")
        text = f"{abs(number.numerator)}.0"
        if number.denominator != 1:
            text = f"(/ {text} {number.denominator}.0)"
        return f"(- {text})" if number < 0 else text

    def _value(self, node: Node) -> TaggedValue:
        if type(node) is Const:
            number = number_of(node)
            return (
                TaggedValue(f"{node.id}.0")
                if number is None
                else TaggedValue(NUMBER, self._literal(number))
            )
        if node.boolean:
            true, false = self.graph.true.id, self.graph.false.id
            return TaggedValue(f"(ite {self.truths[node]} {true}.0 {false}.0)")
        return self._values[node]

    def _where(self, defined: str, number: str) -> TaggedValue:
        if defined == "true":
            return TaggedValue(NUMBER, number)
        return TaggedValue(
            self._name("Real", f"(ite {defined} {NUMBER} {self.graph.null.id}.0)"), number
        )

    def add(self, node: Node) -> None:
        """Translates a node whose arguments have been added."""
        if type(node) is Fixpoint:
            self._solutions[node] = self._least_solution(node)
        elif type(node) is Hole or not self._open.isdisjoint(node.args):
            self._open.add(node)
        elif node.boolean:
            self.truths[node] = self._name("Bool", self._condition(node))
        elif type(node) is not Const:
            self._values[node] = self._term(node)

    def _condition(self, node: Node) -> str:
        match node:
            case Const():
                return str(node.value).lower()
            case And() | Or() | Not():
                return _call(type(node).__name__.lower(), map(self.truths.__getitem__, node.args))
            case Loop():
                return self._solutions[node.args[0]][node.index]
            case Equal():
                return _same(*map(self._value, node.args))
            case Less():
                a, b = map(self._value, node.args)
                relation = "<" if node.strict else "<="
                return f"(and {_numeric([a, b])} ({relation} {a.number} {b.number}))"
            case Var():
                chance, heads = self._value(node.args[0]), self._name("Bool")
                self.require(
                    f"(ite {heads} (and {_numeric([chance])} (> {chance.number} 0.0))"
                    f" (=> {_numeric([chance])} (< {chance.number} 1.0)))"
                )
                return heads
        return f"(= {self._term(node).tag} {self.graph.true.id}.0)"

    def _term(self, node: Node) -> TaggedValue:
        args = [self._value(arg) for arg in node.args]
        match node:
            case Sum():
                pairs = zip(map(self._literal, node.weights), args, strict=True)
                terms = [self._literal(node.offset), *(f"(* {w} {a.number})" for w, a in pairs)]
                return self._where(_numeric(args), self._name("Real", _call("+", terms)))
            case Var() if node.family.kind != "vector":
                return self._variable(node, args)
            case Apply() if result := self._apply(node, args):
                return result
            case Cases():
                conditions = [self.truths[condition] for condition in node.args[:-1:2]]
                return self._first(conditions, args[1::2], args[-1])
            case Select():
                conditions = [_same(args[0], self._value(key)) for key in node.keys]
                return self._first(conditions, args[1:-1], args[-1])
            case CredalVar():
                return TaggedValue(NUMBER, self._name("Real"))
        self.exact = False
        number = self._name("Real")
        if type(node) is Enclosed:
            self.require(f"(<= {self._literal(node.lower)} {number} {self._literal(node.upper)})")
        if type(node) in (Enclosed, Slot):
            return TaggedValue(NUMBER, number)
        anything = TaggedValue(self._name("Real"), number)
        if type(node) is Pending:
            return self._first([self.truths[node.args[0]]], [anything], args[1])
        return anything

    def _first(
        self, conditions: Sequence[str], values: Sequence[TaggedValue], result: TaggedValue
    ) -> TaggedValue:
        for condition, value in zip(reversed(conditions), reversed(values), strict=True):
            fields = zip(value, result, strict=True)
            result = TaggedValue(
                *(
                    a if a == b else self._name("Real", f"(ite {condition} {a} {b})")
                    for a, b in fields
                )
            )
        return result

    def _variable(self, node: Var, args: list[TaggedValue]) -> TaggedValue:
        kind = node.family.kind
        x = f"(to_real {self._name('Int')})" if kind == "count" else self._name("Real")
        # Parameters need be valid only where the clause applies; elsewhere any value will do.
        valid = [_numeric(args)]
        if kind == "index":
            positive = [f"(> {weight.number} 0.0)" for weight in args]
            valid.append(_call("or", positive))
            within = _call("or", (f"(and (= {x} {i}.0) {p})" for i, p in enumerate(positive)))
        else:
            low, high = (
                self._value(e).number if e else x
                for e in support_of(self.graph, node.family, node.args)
            )
            if x not in (low, high):
                valid.append(f"(<= {low} {high})")
            within = f"(<= {low} {x} {high})"
        self.require(f"(=> {_call('and', valid)} {within})")
        return self._where(valid[0], x)

    def _apply(self, node: Apply, args: list[TaggedValue]) -> TaggedValue | None:
        operator, numbers = node.operator, [arg.number for arg in args]
        exponent = number_of(node.args[1]) if operator is operators.POW else None
        domain = _domain(operator.domain) if operator.domain and operator.numeric else None
        if operator.extreme:
            values = ["{0}", "(- {0})"] if operator is operators.ABS else numbers
            reached = _call("or", (f"(= {{y}} {x})" for x in values))
            beyond = (f"({'>=' if operator.extreme > 0 else '<='} {{y}} {x})" for x in values)
            facts = _call("and", [reached, *beyond])
        elif type(exponent) is int and abs(exponent) <= MAX_EXPONENT:
            power = _call("* 1.0 1.0", ["{0}"] * abs(exponent))
            domain, facts = "true", f"(= {{y}} {power})"
            if exponent < 0:
                domain, facts = "(distinct {0} 0.0)", f"(= (* {{y}} {power}) 1.0)"
        else:
            ends = zip((">=", "<="), operator.image, strict=True)
            image = (f"({side} {{y}} {_real(end)})" for side, end in ends if end is not None)
            facts = _call("and", [operator.smt, *image])
            self.exact &= operator.smt_exact
        if domain is None:
            return None
        y = self._name("Real")
        self.require(f"(=> {domain} {facts})".format(*numbers, y=y))
        defined = _numeric(args)
        if domain != "true":
            defined = f"(and {defined} {domain.format(*numbers)})"
        return self._where(defined, y)

    def _least_solution(self, system: Node) -> list[str]:
        """Whatever holds has a reason of lower rank, so that nothing supports itself."""
        inside = [n for n in postorder(system.args, self._open.__contains__) if n in self._open]
        truth = {node: self._name("Bool") for node in inside}
        rank = {node: self._name("Real") for node in inside}
        for node in inside:
            reasons = (system.args[node.index],) if type(node) is Hole else node.args
            connective = "and" if type(node) is And else "or"
            holds = [truth.get(reason) or self.truths[reason] for reason in reasons]
            earlier = [
                f"(and {held} (< {rank[reason]} {rank[node]}))" if reason in rank else held
                for reason, held in zip(reasons, holds, strict=True)
            ]
            self.require(f"(= {truth[node]} {_call(connective, holds)})")
            self.require(f"(=> {truth[node]} {_call(connective, earlier)})")
        return [truth.get(equation) or self.truths[equation] for equation in system.args]
