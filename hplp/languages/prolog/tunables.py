"""ProbLog's `t(Start, Variables...)`: a number to learn, one for each value of the variables."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from hplp.languages.prolog.database import Choice, Clause, Declaration, listed_pairs
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.numbers.functions import FUNCTIONS, Evaluable
from hplp.languages.prolog.syntax.tokens import TOKEN
from hplp.languages.prolog.syntax.writer import brief, write
from hplp.languages.prolog.terms import (
    OPEN,
    Real,
    Structure,
    Symbolic,
    Term,
    Variable,
    has_functor,
    is_symbolic,
    make,
    make_list,
    occurrences,
    rename,
    rewrite,
    signature,
    split_list,
    subterms,
)
from hplp.languages.tokens import SourceText
from hplp_solver.distributions import FAMILIES
from hplp_solver.errors import ModelError
from hplp_solver.ir.nodes import Node

POSITIVE_NAMES = ("sd", "cov", "median")


class TunableSite(NamedTuple):
    term: Structure
    start: Fraction | None
    head: Term  # Whose probability or parameter it is.
    role: str  # Such as "mean"; empty for a probability.
    positive: bool = False


@dataclass(eq=False)
class Tuned:
    """A clause with numbers to learn. `instances` are the values of `free` that were ground."""

    clause: Clause
    sites: list[TunableSite]
    free: list[Variable]
    weights: list[Term]  # Exclusive probabilities, some of which may be sites.
    instances: dict[Term, None] = field(default_factory=dict)

    def _named(self, place: int) -> list[Variable]:
        """The variables whose instances the site tells apart. Exclusive weights go together."""
        term = self.sites[place].term
        if any(term is weight for weight in self.weights):
            return self.free
        return [variable for variable in self.free if variable in occurrences(term)]

    def key(self, place: int, instance: Term) -> Key:
        pairs, named = zip(self.free, split_list(instance)[0], strict=False), self._named(place)
        return self, place, make_list([value for variable, value in pairs if variable in named])

    def label(self, place: int, own: Term) -> str:
        site, named = self.sites[place], self._named(place)
        head, body = (_bound(term, named, own) for term in (site.head, self.clause.body))
        text = write(head) if body == "true" else f"{write(head)} :- {brief(body)}"
        return f"{site.role} of {text}" if site.role else text


Key = tuple[Tuned, int, Term]  # A clause, a site, and the values of that site's variables.


def _bound(term: Term, variables: list[Variable], instance: Term) -> Term:
    values = dict(zip(variables, split_list(instance)[0], strict=False))
    return rename(term, lambda variable: values.get(variable, variable))


def _is_site(term: Term) -> bool:
    if not (isinstance(term, Structure) and term.name == "t"):
        return False
    return type(term.args[0]) in (int, Real, Variable)


def number_in(term: Term) -> Fraction | None:
    return Fraction(term) if type(term) is int else term.value if type(term) is Real else None


def open_tunables(engine: Engine) -> list[Tuned]:
    """Puts parameters in their place, before anything is ground. In the order written."""
    database, found, seen = engine.database, list[Tuned](), set()
    for clause in database.clauses():
        if (origin := clause.origin) is None or origin in seen:
            continue
        seen.add(origin)
        sites, weights = _sites(origin)
        sites = [site for site in sites if signature(site.term) not in database.variables]
        if sites:
            inside = Counter(occurrences(*(site.term for site in sites)))
            free = [v for v in inside if occurrences(clause.statement.term).count(v) > inside[v]]
            found.append(Tuned(clause, sites, free, weights))
    files = list(dict.fromkeys(tuned.clause.statement.source for tuned in found))
    found.sort(key=lambda t: (files.index(t.clause.statement.source), t.clause.statement.offset))
    engine.memo[Tuned] = found
    for number, tuned in enumerate(found):
        _replace(engine, number, tuned)
    return found


def _sites(origin: Choice | Declaration) -> tuple[list[TunableSite], list[Term]]:
    if isinstance(origin, Choice):
        heads = zip(origin.probabilities, origin.heads, strict=True)
        return [site for p, head in heads for site in _within(p, head, "")], [*origin.probabilities]
    law, name = origin.distribution, origin.names[0]
    if pairs := listed_pairs(law):
        sites = [site for p, value in pairs for site in _within(p, make("~=", name, value), "")]
        return sites, [p for p, _ in pairs]
    return _parameters(law, name), []


def _parameters(law: Term, name: Term) -> list[TunableSite]:
    if not isinstance(law, Structure) or has_functor(law, "uniform", 1):
        return []
    if has_functor(law, "truncated", 3):
        ends = (site for end in law.args[1:] for site in _within(end, name, "limit"))
        return [*_parameters(law.args[0], name), *ends]
    roles = FAMILIES[law.name].parameters if law.name in FAMILIES else ()
    sites: list[TunableSite] = []
    for i, arg in enumerate(law.args):
        role = roles[i] if i < len(roles) else "value" if law.name == "val" else "parameter"
        role, value = arg.args if has_functor(arg, "=", 2) else (role, arg)
        positive = role in POSITIVE_NAMES and _is_site(value)
        sites += (site._replace(positive=positive) for site in _within(value, name, str(role)))
    return sites


def _within(term: Term, head: Term, role: str) -> Iterator[TunableSite]:
    parts = filter(_is_site, subterms([term], lambda part: not _is_site(part)))
    for i, part in enumerate(parts, 1):
        own = role if part is term else f"coefficient {i} in the {role or 'probability'}"
        yield TunableSite(part, number_in(part.args[0]), head, own)


def _replace(engine: Engine, number: int, tuned: Tuned) -> None:
    places = {id(site.term): i for i, site in enumerate(tuned.sites)}

    def new(term: Term) -> Term | None:
        if (place := places.get(id(term))) is None:
            return None
        if tuned.free:
            return make("$tunable", number, place, make_list(tuned.free))
        return Symbolic(_tunable(engine, None, number, place, make_list([])))

    if isinstance(origin := tuned.clause.origin, Choice):
        origin.probabilities = tuple(rewrite(term, new) for term in origin.probabilities)
    elif origin:
        origin.distribution = rewrite(origin.distribution, new)


def _tunable(engine: Engine, _step: object, number: int, place: int, instance: Term) -> Node:
    if type(instance) in OPEN or is_symbolic(instance):
        hint = "bind it to something discrete, or leave it out to share one parameter"
        raise ModelError("a variable in t(...) has no fixed value here", hint=hint)
    tuned = engine.memo[Tuned][number]
    tuned.instances[instance] = None
    return engine.graph.param(tuned.key(place, instance))


FUNCTIONS["$tunable", 3] = Evaluable(None, None, _tunable)


def filled_in(source: SourceText, found: list[Tuned], values: Mapping[Key, Fraction]) -> str:
    """The text with the values in place. A clause with variables gets a copy for each instance."""
    text = source.text
    for tuned in reversed([own for own in found if own.clause.statement.source is source]):
        statement, instances = tuned.clause.statement, list(tuned.instances)
        if instances != [make_list([])]:
            copies = []
            for instance in instances or [make_list([])]:  # With none, it keeps its start.
                new = {
                    id(s.term): Real(values.get(tuned.key(i, instance), s.start or Fraction(0)))
                    for i, s in enumerate(tuned.sites)
                }
                term = rewrite(statement.term, lambda part, new=new: new.get(id(part)))  # type: ignore[misc]
                copies.append(write(_bound(term, tuned.free, instance)) + ".")
            end = next(m.end() for m in TOKEN.finditer(text, statement.offset) if m["END"])
            text = text[: statement.offset] + "\n".join(copies) + text[end:]
            continue
        for i, site in sorted(enumerate(tuned.sites), key=lambda pair: -pair[1].term.at):
            number, at = write(Real(values[tuned, i, instances[0]])), site.term.at
            if number.startswith("-") and not re.match(r"\s*[,)]", text[_end(text, at) :]):
                number = f"({number})"
            text = text[:at] + number + text[_end(text, at) :]
    return text


def _end(text: str, start: int) -> int:
    """Of the compound term that starts there."""
    depth = 0
    for match in TOKEN.finditer(text, start):
        depth += bool(match["OPEN"]) - bool(match["CLOSE"])
        if not depth and (match["CLOSE"] or match["FLAT"]):
            break
    return match.end()
