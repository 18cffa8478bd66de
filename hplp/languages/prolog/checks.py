"""The mistakes that show in a loaded program before anything is ground."""

from __future__ import annotations

from difflib import get_close_matches

from hplp.languages.prolog.database import ASKING, Clause, Database, Predicate, all_plain
from hplp.languages.prolog.syntax.operators import COMPARISONS
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.tokens import TOKEN
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import CONS, Term, Variable, has_functor, operands, signature
from hplp.languages.prolog.unification import subsumes
from hplp_solver.errors import ModelError

_OBSERVING = frozenset(
    {"observe", "observed", "observation", "observations", "obs", "given", "condition", "assume"}
)
_FORMS = {
    "evidence": "to observe a goal, write evidence(Goal) or evidence(Goal, false)",
    "factor": "to weigh worlds, write factor(Goal, LogWeight)",
    "query": "to ask a question, write query(Goal)",
}


def check(database: Database) -> None:
    _check_misspelt(database)
    for predicate in database.variables.values():
        _check_hidden(predicate)


def check_bar(goal: Term, statement: Statement) -> None:
    """To Prolog, `a | b` means "a or b". In a question it was surely meant as "a given b"."""
    if not (has_functor(goal, ";", 2) and statement.source and goal.at >= statement.offset):
        return
    depth = 0
    for token in TOKEN.finditer(statement.source.text, goal.at):
        depth += {"OPEN": 1, "CLOSE": -1}.get(kind := token.lastgroup or "", 0)
        if depth < 0 or kind == "END":
            return
        if not depth and token[kind] == "|":
            hint = "give the condition with --given (given=) or evidence(...), or write `;` for or"
            span = statement.source.span(token.start(kind))
            raise ModelError("`|` could mean `given` or `or`", span, hint)


def _check_misspelt(database: Database) -> None:
    """Evidence, a factor or a query under another name would be ignored without a word."""
    for (name, arity), predicate in database.relations.items():
        if (name, arity) in ASKING or not arity or (meant := _meant(name)) is None:
            continue
        about = (c for c in predicate.clauses if _is_about_model(database, c.head[0]))
        if (clause := next(about, None)) and not database.mentions((name, arity)):
            raise ModelError(f"nothing uses {predicate}", clause.statement.span(), _FORMS[meant])


def _meant(name: str) -> str | None:
    if name in _OBSERVING:
        return "evidence"
    close = name.isalpha() and name[0] in "eqf" and get_close_matches(name, _FORMS, 1, 0.8)
    return close[0] if close else None


def _is_about_model(database: Database, term: Term) -> bool:
    found = signature(term)
    if found == (CONS, 2):
        found = signature(term.args[0])
    is_test = found is not None and found[0] in (*COMPARISONS, "~=", "=", "\\+", "not", ",")
    return is_test or found in database.relations or found in database.variables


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
