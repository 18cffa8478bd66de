"""Errors that name the features of ProbLog, DC and Prolog that are not supported."""

from hplp.languages.prolog.syntax.operators import INFIX
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import Real, Structure, Term, signature, variables
from hplp_solver.errors import HplpError, ModelError, UnsupportedError

_CUT = "use if-then-else, (If -> Then ; Else)"
_SCOPES = "scopes", "pass the scope as an ordinary argument"
CHANGE = "changing the program (assert, retract, record)", "pass state in arguments"
_EXTERN = "Python externs", "give hplp.load your own `functions` or `facts`"
DRIVER = "running DC's driver predicates", "give the goal to `hplp query` or `hplp sample`"
PRIORITIES = "DC's clause priorities (pr)", "order the clauses: the first that holds wins"
FUNCTIONS = frozenset({("nan", 0), ("random", 0), ("random", 1)})

LIBRARIES = {
    "collect": ("the collect library", "use aggregate_all/3, which needs no library"),
    "control": ("the control library", _CUT),
    "scope": _SCOPES,
    "assert": CHANGE,
    "record": CHANGE,
    "aproblog": ("aProbLog's semirings", "only probabilities are computed"),
}
_GOALS = [
    (("the cut (!)", _CUT), "!"),
    (_SCOPES, "create_scope find_scope call_in_scope subquery_in_scope"),
    (CHANGE, "assert asserta assertz retract retractall recorda recordz recorded erase"),
    (_EXTERN, "load_external call_external"),
    (("SQLite", "export the table as CSV and use csv_load/2"), "sqlite_load sqlite_csv"),
    (DRIVER, "eval_query eval_query_distribution init_particle step_particle eval_query_particle"),
    (("cmd_args", "state the value as a fact and replace it with --set"), "cmd_args"),
    (("exception handling", "test for the case before the call"), "catch throw"),
    (("a subquery's own semiring", "use subquery/2 or subquery/3"), "subquery"),
    (("loading a file from a rule", "make it a directive"), "consult use_module csv_load"),
]  # fmt: skip
GOALS = {name: feature for feature, names in _GOALS for name in names.split()}


def refuse(feature: tuple[str, str]) -> UnsupportedError:
    return UnsupportedError(f"hplp does not support {feature[0]}", hint=feature[1])


def extern() -> UnsupportedError:
    return refuse(_EXTERN)


def qualified(term: Term) -> HplpError:
    """`a:b` is one of DC's time slices, a cplint density or one of ProbLog's scopes."""
    left, right = term.args
    if type(left) is Real:
        return ModelError(f"{brief(term)} has one colon", hint="a probability takes two: 0.3::a")
    if (
        isinstance(right, Structure)
        and right.args[0] in variables(left)
        and right.name.isidentifier()
    ):
        return refuse((f"cplint's densities, such as {brief(term)}", "write x ~ gaussian(0, 1)"))
    while isinstance(right, Structure) and right.name in INFIX:  # As in x:t+1 ~= V.
        right = right.args[0]
    if type(right) is int or right == "t":
        name = brief(left)
        hint = (
            f"some head must define it, as in {name}:t+1 or {name}:t, and only a clause with "
            "such a head has a slice t; elsewhere, name the slice by number"
        )
        return ModelError(f"{name} has no time slice {brief(right)} here", hint=hint)
    return refuse((f"scopes or modules, such as {brief(term)}", _SCOPES[1]))


def check_number(term: Term) -> None:
    """Some numbers have a value only for `learn` or `decide`."""
    if (found := signature(term)) and found[0] == "t" and found[1]:
        hint = "run `hplp learn` with -o, and ask the program that it writes"
        raise ModelError("a number written t(...) is yet to be learned", hint=hint)
    if term == "?":
        hint = "run `hplp decide`, or replace the decision by a fact"
        raise ModelError("a decision, written ?::, has no probability", hint=hint)
