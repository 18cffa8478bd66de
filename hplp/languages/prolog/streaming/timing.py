"""Finds which argument of each predicate is the time, and what a slice needs from earlier ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from typing import NamedTuple

from hplp.languages.prolog.database import (
    ASKING,
    Choice,
    Clause,
    Database,
    Declaration,
    Signature,
)
from hplp.languages.prolog.terms import (
    SLICED,
    Structure,
    Term,
    Variable,
    parts,
    signature,
    subterms,
)

Positions = dict[Signature, int]


class OwnedClause(NamedTuple):
    owner: Signature
    clause: Clause
    calls: list[Term]  # The program's own goals and names that the clause mentions.
    shifts: list[tuple[Variable, Variable, int]]  # The first is the second plus so many.

    def offsets(self, start: Term) -> dict[Term, int]:
        """How far each variable that is computed from `start`, or the reverse, lies from it."""
        found = {start: 0} if type(start) is Variable else {}
        for _ in self.shifts:
            for later, earlier, steps in self.shifts:
                if earlier in found:
                    found.setdefault(later, found[earlier] + steps)
                elif later in found:
                    found[earlier] = found[later] - steps
        return found


class Timing(NamedTuple):
    positions: Positions
    lags: dict[Signature, int]  # For how many slices back each predicate is called.
    start: int  # The first slice.

    def time(self, term: Term) -> Term | None:
        position = self.positions.get(signature(term) or ("", 0))
        return None if position is None else term.args[position]

    def named(self, term: Term) -> list[int]:
        return [time for part in subterms([term], bool) if type(time := self.time(part)) is int]


def timing_of(database: Database, fed: Container[Signature], seeds: Positions | None) -> Timing:
    """`fed` has its facts from the steps. Without `seeds`, recursion shows where the time is."""
    known = database.relations.keys() | database.variables.keys()
    rules = list(_rules(database, lambda found: found in known or found in fed))
    if database.sliced:
        called = {signature(call) or ("", 0) for rule in rules for call in rule.calls}
        positions = {s: s[1] - 1 for s in known | called if s[0].endswith(SLICED)}
    else:
        positions = _spread(rules, dict(_recursions(rules) if seeds is None else seeds))
    lags: dict[Signature, int] = {}
    starts = []
    for rule in rules:
        if rule.owner not in positions:
            continue
        own = rule.clause.head[positions[rule.owner]]
        offsets = rule.offsets(own)
        starts += [own] * (type(own) is int)
        for call in rule.calls:
            if (found := (call.name, len(call.args))) in positions:
                time = call.args[positions[found]]
                apart = own - time if type(own) is type(time) is int else -offsets.get(time, -1)
                if apart > 0:
                    lags[found] = max(lags.get(found, 0), apart)
    return Timing(positions, lags, 0 if database.sliced else min(starts, default=0))


def _rules(database: Database, is_own: Callable[[object], bool]) -> Iterator[OwnedClause]:
    for table in database.relations, database.variables:
        for owner, predicate in table.items():
            for clause in predicate.clauses if owner not in ASKING else ():
                terms = [clause.body]
                if isinstance(clause.origin, Declaration):
                    terms.append(clause.origin.distribution)
                elif isinstance(clause.origin, Choice):
                    terms += clause.origin.probabilities
                elif clause.body == "true":
                    continue
                inner = [part for part in subterms(terms, bool) if type(part) is not Variable]
                calls = [part for part in inner if is_own(signature(part))]
                shifts = [shift for part in inner if (shift := _shift(part))]
                yield OwnedClause(
                    owner, clause, [c for c in calls if isinstance(c, Structure)], shifts
                )


def _shift(goal: Term) -> tuple[Variable, Variable, int] | None:
    match parts(goal) if isinstance(goal, Structure) else None:
        case "succ", (Variable() as earlier, Variable() as later):
            return later, earlier, 1
        case "is" | "=:=", (Variable() as result, Structure() as formula):
            match parts(formula):
                case ("+", (Variable() as x, int(k))) | ("+", (int(k), Variable() as x)):
                    return result, x, k
                case "-", (Variable() as x, int(k)):
                    return result, x, -k
    return None


def _recursions(rules: list[OwnedClause]) -> Iterator[tuple[Signature, int]]:
    """The arguments that count down in a recursion through something random."""
    callees: defaultdict[Signature, set[Signature]] = defaultdict(set)
    for rule in rules:
        callees[rule.owner].update((call.name, len(call.args)) for call in rule.calls)
    random = {rule.owner for rule in rules if rule.clause.origin}
    for rule in filter(lambda rule: rule.shifts, rules):
        for position, arg in enumerate(rule.clause.head):
            offsets = rule.offsets(arg)
            for call in rule.calls:
                if any(offsets.get(inner, 0) < 0 for inner in call.args):
                    reached = _reached(callees, (call.name, len(call.args)))
                    if rule.owner in reached and not random.isdisjoint(reached):
                        yield rule.owner, position


def _reached(callees: Mapping[Signature, set[Signature]], start: Signature) -> set[Signature]:
    found, stack = {start}, [start]
    while stack:
        stack += (new := callees.get(stack.pop(), set()) - found)
        found |= new
    return found


def _spread(rules: list[OwnedClause], positions: Positions) -> Positions:
    """Whatever shares a clause's time variable with a timed predicate is timed too."""
    before = -1
    while len(positions) > before:
        before = len(positions)
        for rule in rules:
            atoms = [(rule.owner, rule.clause.head)]
            if isinstance(choice := rule.clause.origin, Choice):
                atoms += (
                    ((h.name, len(h.args)), h.args) for h in choice.heads if type(h) is not str
                )
            atoms += (((call.name, len(call.args)), call.args) for call in rule.calls)
            times = {
                t for s, args in atoms if s in positions for t in rule.offsets(args[positions[s]])
            }
            for found, args in atoms:
                if places := [i for i, arg in enumerate(args) if arg in times]:
                    positions.setdefault(found, places[0])
    return positions
