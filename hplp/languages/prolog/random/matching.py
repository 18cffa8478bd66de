"""Unification in which a random variable's name stands for its value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from hplp.languages.prolog.engine.calls import given, match
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.tables import AnswerTable, State, Task
from hplp.languages.prolog.numbers.splitting import assume, is_discrete
from hplp.languages.prolog.random.assembly import RandomValue
from hplp.languages.prolog.random.names import label_or_name, name_or_value
from hplp.languages.prolog.random.values import instances, read
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    NUMERIC,
    OPEN,
    Pattern,
    Real,
    Structure,
    Symbolic,
    Term,
    Variable,
    subterms,
)
from hplp.languages.prolog.unification import Ties, fresh, is_frozen, resolve, unify
from hplp_solver.errors import ModelError, UnsupportedError
from hplp_solver.ir.nodes import Const, Node

FEW_VALUES = 64  # A count with no more values than this is split rather than kept symbolic.


@dataclass(slots=True)
class Matcher:
    """Matches terms for one goal. Each method gives the states in which they match."""

    engine: Engine
    table: AnswerTable
    source: Sequence[Term] = ()  # The goal's arguments as the program writes them.
    is_head: bool = False  # The left side is a clause's head.
    identity: bool = False  # As in `==`, two names are the same only if they are spelt alike.
    strict: bool = True  # A variable that exists in no world is an error, except under `~=`.
    needs: list[Node] = field(default_factory=list)  # Where the values that it compared exist.

    def is_written(self, name: Term, state: State) -> bool:
        """Whether the goal itself spells the name, which was not just passed to it."""
        is_random = self.engine.declared.is_random
        found = filter(is_random, subterms(self.source, bool))
        return any(resolve(part, state[0]) == name for part in found)

    def match(self, state: State, left: Term, right: Term) -> Task[list[State]]:
        if new := match(self.engine, state, [left], [right]):
            return [new]
        return (yield from self.unify(state, left, right))

    def unify(
        self, state: State, left: Term, right: Term, by_value: bool = False
    ) -> Task[list[State]]:
        """For terms that do not unify as syntax."""
        engine, frame = self.engine, state[0][:]
        left, right = resolve(left, frame), resolve(right, frame)
        ties: Ties = []
        if not (engine.declared.within(left) or engine.declared.within(right)):
            return []
        if not unify(left, right, frame, ties, by_value, engine.declared.defers):
            return []
        states = [(frame, state[1])]
        for a, b in reversed(ties):
            before, states = states, []
            for each in before:
                states += yield from self._tie(each, a, b)
        return states

    def _tie(self, state: State, left: Term, right: Term) -> Task[list[State]]:
        engine, declared = self.engine, self.engine.declared
        if type(left) in NUMERIC and type(right) in NUMERIC:
            return list(filter(None, [given(engine, state, engine.symbols.tie([(left, right)]))]))
        if self.identity and any(map(is_frozen, subterms([left, right], bool))):
            return []
        if all(declared.is_random(term) and type(term) is not Pattern for term in (left, right)):
            return (yield from self._two_names(state, left, right))
        in_head = self.is_head and declared.is_random(left)
        if in_head and type(left) is Pattern:  # It picks out names, as in kind(life(_), time).
            return []
        name, other = (left, right) if declared.is_random(left) else (right, left)
        found: list[State] = []
        for each in (yield from instances(engine, self.table, [name], [state])):
            found += yield from self.observe(each, name, other)
        if found and engine.labels.is_value(name):
            raise label_or_name(name)
        if found and in_head and type(other) is Pattern:
            problem = f"a head cannot bind {brief(other)} to the value of {brief(name)}"
            raise UnsupportedError(problem, hint=f"fetch it in the body: {brief(name)} ~= V")
        return found

    def _two_names(self, state: State, left: Term, right: Term) -> Task[list[State]]:
        engine, declared, pair = self.engine, self.engine.declared, (left, right)
        if all(self.is_written(name, state) for name in pair):
            return (yield from self.observe(state, left, right))
        keys = declared.is_listed, declared.is_continuous, engine.labels.is_value
        if self.identity or any(is_key(name) for is_key in keys for name in pair):
            return []
        if (yield from Matcher(engine, self.table).observe(state, left, right)):
            value = yield from read(engine, self.table, left, state)
            if is_discrete(engine, value.node):
                raise name_or_value(left, right)
        return []

    def observe(
        self, state: State, name: Term, target: Term, symbolic: bool = False
    ) -> Task[list[State]]:
        """`name ~= target`, for a ground name or expression."""
        engine, target = self.engine, resolve(target, state[0])
        value = yield from read(engine, self.table, resolve(name, state[0]), state, self.strict)
        self.needs.append(value.exists)
        if not self._is_computed(value, target):
            return (yield from self.deliver(state, value, target, symbolic))
        other = yield from read(engine, self.table, target, state, self.strict)
        self.needs.append(other.exists)
        test = self._same(value.node, other.node)
        return list(filter(None, [given(engine, state, value.exists, other.exists, test)]))

    def fetch(self, state: State, name: Term, symbolic: bool) -> Task[list[tuple[Term, State]]]:
        """Each value of a ground name or expression, for a goal that cannot do without it."""
        value = yield from read(self.engine, self.table, name, state, needed=True)
        frame = state[0][:]
        slot = fresh(frame)
        found = yield from self.deliver((frame, state[1]), value, slot, symbolic)
        return [(resolve(slot, each[0]), each) for each in found]

    def deliver(
        self, state: State, value: RandomValue, target: Term, symbolic: bool
    ) -> Task[list[State]]:
        """Unifies `target` with a value. Only a number ever stays symbolic."""
        engine, symbols, node = self.engine, self.engine.symbols, value.node
        present = given(engine, state, value.exists)
        if present is None:
            return []
        if type(target) not in OPEN and not isinstance(target, Structure):
            other = symbols.node(target)
            if type(target) not in NUMERIC and other not in symbols.leaves(node):
                return []
            return list(filter(None, [assume(engine, present, symbols.test(node, other))]))
        options, out = symbols.non_numbers(node), []
        if type(target) is Variable and len(options) < len(leaves := symbols.leaves(node)):
            number = symbols.numeric_part(node) if options else node
            listed = all(type(leaf) is Const for leaf in leaves)
            few = None if symbolic and len(leaves) > listed else symbols.values(number)
            if few is not None and (listed or len(few) <= FEW_VALUES):
                options = list(leaves) if listed else [*options, *few]
            elif new := given(
                engine, present, engine.graph.defined(number) if options else engine.graph.true
            ):
                out.append(match(engine, new, [target], [Symbolic(number)]))
        for option in options:
            if new := assume(engine, present, symbols.test(node, option)):
                term = value.term(engine, option)
                if matched := match(engine, new, [target], [term], by_value=True):
                    out.append(matched)
                elif isinstance(term, Structure):  # Either side may hold names.
                    inner = Matcher(engine, self.table, (*self.source, term))
                    out += yield from inner.unify(new, target, term, by_value=True)
        return list(filter(None, out))

    def _is_computed(self, value: RandomValue, target: Term) -> bool:
        """Whether the right side is an expression or a variable, and not just one of the values."""
        declared, symbols = self.engine.declared, self.engine.symbols
        if type(target) in OPEN or not (declared.is_name(target) or declared.is_expression(target)):
            return False
        return symbols.node(target) not in symbols.leaves(value.node)

    def _same(self, left: Node, right: Node) -> Node:
        symbols = self.engine.symbols
        for leaf in (*symbols.non_numbers(left), *symbols.non_numbers(right)):
            if isinstance(term := symbols.term(leaf), Structure) and (
                term.symbolic
                or self.engine.declared.within(term)
                or Real in map(type, subterms([term], bool))
            ):
                hint = "fetch both values first: x ~= A, y ~= A"
                raise ModelError(
                    "these variables' values are structures with numbers inside", hint=hint
                )
        return symbols.test(left, right)
