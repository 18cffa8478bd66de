"""Turns rules into Prolog clauses whose goals can run from left to right.

Comparisons travel through a body in a list, which `$settle` shortens before each call. What is
left at the end goes back to the caller in an extra argument, to wait for the caller's other goals.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from math import inf

from hplp.languages.pclp.delays import MATCHES
from hplp.languages.pclp.encoding import Encoding
from hplp.languages.pclp.functions import nearest
from hplp.languages.pclp.ordering import call_depths, ordered_calls, signature
from hplp.languages.pclp.syntax import (
    Addition,
    Atom,
    Comparison,
    Expression,
    LogicVar,
    Rule,
    is_random,
    variables,
)
from hplp.languages.prolog import terms
from hplp.languages.prolog.database import Database
from hplp.languages.prolog.terms import NIL, Term, compound, joined, make, make_list
from hplp_solver.errors import ModelError

PREFIX = "pclp "  # Keeps the program's predicates apart from Prolog's built-ins.
SETTLE = "$settle"  # $settle(ListsOfGoals, Head or MIDWAY, GoalsLeft)
MIDWAY = "midway"
REFUSE = "$refuse"  # $refuse(NumberOfMistake)
SHOW = "$show"  # $show(Arguments) always holds.
ANONYMOUS = LogicVar("_")


def _is_plain_fact(rule: Rule) -> bool:
    named = [arg for arg in rule.head.args if type(arg) is LogicVar and arg != ANONYMOUS]
    return not rule.body and len(named) == len(set(named))


class Translator:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.encoding = Encoding()
        self.mistakes: list[Atom] = []  # They count only once grounding reaches them.
        self._depths = call_depths(rules)
        self._defined = {signature(rule.head) for rule in rules}
        self._delaying = {signature(rule.head) for rule in rules if not _is_plain_fact(rule)}
        self._numbers = count()

    def clause(self, rule: Rule) -> Term:
        name = PREFIX + rule.head.name
        if _is_plain_fact(rule):
            waiting = (NIL,) * (signature(rule.head) in self._delaying)
            return compound(name, (*map(self._term, rule.head.args), *waiting))
        # A repeated variable becomes an equation, which checks the types.
        args: list[Expression] = []
        body = list(rule.body)
        for arg in rule.head.args:
            if type(arg) is LogicVar and arg != ANONYMOUS and arg in args:
                args.append(self._fresh())
                body.append(Comparison("=", (arg, args[-1]), rule.head.span))
            else:
                args.append(arg)
        head, left = list(map(self._term, args)), self._term(self._fresh())
        goals = self._body(Rule(rule.head, tuple(body)), make_list(head), left)
        return make(":-", make(name, *head, left), joined(goals))

    def question(self, call: Atom) -> Term:
        """A goal whose first conjunct shows the arguments, and which leaves nothing waiting."""
        args = tuple(self._fresh() if arg == ANONYMOUS else arg for arg in call.args)
        rule = Rule(Atom("", (), call.span), (Atom(call.name, args, call.span),))
        self._depths.setdefault(signature(call), 0)
        goals = self._body(rule, NIL, NIL)
        if not variables(call):
            return joined(goals)
        return joined([make(SHOW, make_list(list(map(self._term, args)))), *goals])

    def restore_names(self, database: Database) -> None:
        """So that messages and explanations show predicates as the program writes them."""
        for name, arity in self._defined:
            predicate = database.relations[PREFIX + name, arity + ((name, arity) in self._delaying)]
            predicate.name, predicate.arity = name, arity

    def mistake(self, number: int) -> ModelError:
        call = self.mistakes[number]
        for arg in filter(is_random, call.args):
            problem = "a random function cannot be an argument of a predicate"
            hint = f"compare {arg} in the body of {call.name} instead"
            return ModelError(problem, call.span, hint)
        problem = f"undefined predicate {call.name}/{len(call.args)}"
        return ModelError(problem, call.span, nearest(*signature(call), self._defined))

    def _fresh(self) -> LogicVar:
        return LogicVar(f"_#{next(self._numbers)}")

    def _term(self, part: Expression | Comparison) -> Term:
        return self.encoding.encode(
            part, lambda x: terms.Variable((self._fresh() if x == ANONYMOUS else x).name)
        )

    def _body(self, rule: Rule, head: Term, left: Term) -> list[Term]:
        comparisons = [goal for goal in rule.body if type(goal) is Comparison]
        new = [self._term(goal) for goal in comparisons if not is_random(goal)]
        # These wait for the plain facts, which may rule out arguments that have no definition.
        random = [self._term(goal) for goal in comparisons if is_random(goal)]
        lists: list[Term] = []
        goals: list[Term] = []
        for call in ordered_calls(rule, self._depths):
            if self._depths[signature(call)] == inf:
                new, random = new + random, []
            sound = signature(call) in self._defined and not is_random(call)
            args = []
            for arg in call.args if sound else ():
                if type(arg) is Addition:
                    total = self._fresh()
                    new.append(self._term(Comparison(MATCHES, (total, arg), arg.span)))
                    arg = total
                args.append(self._term(arg))
            if new or lists:
                rest = self._term(self._fresh())
                goals.append(make(SETTLE, make_list([*lists, make_list(new)]), MIDWAY, rest))
                new, lists = [], [rest]
            if not sound:
                self.mistakes.append(call)
                return [*goals, make(REFUSE, len(self.mistakes) - 1)]
            if signature(call) in self._delaying:
                lists.append(self._term(self._fresh()))
                args.append(lists[-1])
            goals.append(make(PREFIX + call.name, *args))
        return [*goals, make(SETTLE, make_list([*lists, make_list(new + random)]), head, left)]
