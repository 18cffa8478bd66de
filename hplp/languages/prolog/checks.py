"""The mistakes that show in a loaded program before anything is ground."""

from __future__ import annotations

from difflib import get_close_matches

from hplp.languages.prolog.database import ASKING, Clause, Database, Predicate, all_plain
from hplp.languages.prolog.syntax.operators import COMPARISONS
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import Term, Variable, operands, signature
from hplp.languages.prolog.unification import subsumes
from hplp_solver.errors import ModelError

_OBSERVING = frozenset({"observe", "obs", "given", "condition"})


def check(database: Database) -> None:
    _check_misspelt(database)
    for predicate in database.variables.values():
        _check_hidden(predicate)


def _check_misspelt(database: Database) -> None:
    """Evidence under another name would be ignored without a word."""
    for (name, arity), predicate in database.relations.items():
        if (name, arity) in ASKING or not (arity and predicate.clauses):
            continue
        clause = predicate.clauses[0]
        observed = signature(clause.head[0])
        is_test = observed is not None and observed[0] in (*COMPARISONS, "~=", "\\+")
        if not (is_test or observed in database.relations):
            continue
        similar = get_close_matches(name, ["evidence"], cutoff=0.85) and name.isalpha()
        if (similar or (is_test and name in _OBSERVING)) and not database.mentions((name, arity)):
            hint = "to observe a goal, write evidence(Goal) or evidence(Goal, false)"
            raise ModelError(f"nothing uses {predicate}", clause.statement.span(), hint)


def _check_hidden(predicate: Predicate) -> None:
    """Finds declarations that are hidden for all to see; `assembly` finds the subtler ones."""
    general: list[Clause] = []
    ground: dict[Term, list[Clause]] = {}
    for clause in predicate.clauses:
        plain = all_plain(clause.head)
        rivals = ground.setdefault(clause.head, []) if plain else []
        for earlier in (*general[:1000], *rivals[:1000]):
            if _hides(earlier, clause):
                raise hidden(predicate, earlier, clause)
        (rivals if plain else general).append(clause)


def _hides(earlier: Clause, later: Clause) -> bool:
    """Whether the later head is an instance of the earlier, and its body starts the same way."""
    goals = [] if earlier.body == "true" else operands(earlier.body, ",")
    others = operands(later.body, ",")
    bindings: dict[Variable, Term] = {}
    pairs = zip((*earlier.head, *goals), (*later.head, *others), strict=False)
    return len(goals) <= len(others) and all(subsumes(a, b, bindings) for a, b in pairs)


def hidden(predicate: Predicate, earlier: Clause, later: Clause) -> ModelError:
    at = earlier.statement.span()
    return ModelError(
        f"this clause for {brief(predicate.atom(later.head))} is never used: "
        f"the earlier one{f' on line {at.line}' if at else ''} hides it",
        later.statement.span(),
        "the first clause that holds wins, so put the more specific one first",
    )
