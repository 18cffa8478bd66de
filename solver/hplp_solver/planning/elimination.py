"""Which continuous variable to integrate next."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from hplp_solver.ir.nodes import Const, Node, Var
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Forms, Task
from hplp_solver.normal_form.structure import (
    Site,
    atoms_of,
    commonest,
    components,
    hard_sites,
    switches_in,
    union,
)
from hplp_solver.planning.context import context_basis
from hplp_solver.planning.invert import invert
from hplp_solver.planning.merged import MERGED

CANDIDATES = 3


class Candidate(NamedTuple):
    variable: Var
    rest: Task  # With a slot in the variable's place.
    slots: dict[Node, Node]  # The variables that this integral has given slots to so far.
    rank: int  # The most numbers of context that any inner integral then depends on.


def dependent_groups(forms: Forms, task: Task) -> list[list[Site]]:
    """The groups of sites that read the context, or that switch a weight which does."""
    weights = (forms.mask(term) for _, term in flattened(task.weight)[0])
    tied = CONTEXT | union(mask & ~forms.choices for mask in weights if mask & CONTEXT)
    groups = components(
        hard_sites(forms, task), lambda site: forms.free(site.node) & ~forms.choices
    )
    return [group for group in groups if union(forms.mask(site.node) for site in group) & tied]


def _rank(forms: Forms, group: list[Site]) -> int:
    return len(context_basis(forms, [site.node for site in group]))


def _sort_for_leaves(variables: list[Var], sites: list[Site]) -> None:
    """Puts last those that make the best exact leaves: tabulated ones, and plain terms."""
    linear = {
        node for site in sites if not site.weight for _, node in flattened(site.node.args[0])[0]
    }
    linear = linear if len(linear) > 1 else set()
    variables.sort(key=lambda v: (v.family is MERGED, v.family.kind != "count", v in linear))


def _candidates(forms: Forms, sites: list[Site]) -> list[Var]:
    """Variables in the most sites: among those next to the context first, then among all."""
    counted = [site for site in sites for _ in range(2 if site.weight else 1)]
    near = union(site.mask for site in sites if forms.mask(site.node) & CONTEXT)
    ready = union(site.mask for site in sites) & ~forms.dependent
    ready = ready & ~forms.levels or ready
    switched = union(map(forms.free, switches_in(forms, sites)))
    found: list[Var] = []
    for allowed in (near & ready, ready):
        best = commonest((site.mask for site in counted), allowed)
        tied = list(islice(forms.variables_in(best & ~switched or best), 8))
        if len(sites) <= 4:
            _sort_for_leaves(tied, sites)
        found += tied[:CANDIDATES]
    return list(dict.fromkeys(found))


def _within_supports(forms: Forms, task: Task, slots: dict[Node, Node]) -> Task:
    """Solving a constraint asks for signs, which slots lack but their variables may have."""
    atoms = [atom for atom in atoms_of([task.formula]) if forms.mask(atom) == CONTEXT]
    pairs = zip(atoms, forms.replace(atoms, slots), strict=True)
    return forms.substitute(task, {atom: value for atom, value in pairs if type(value) is Const})


def choose(
    forms: Forms,
    task: Task,
    sites: list[Site],
    slot: int,
    after: Candidate | None = None,
    hurry: bool = False,
) -> Candidate | None:
    """The variable that leaves the narrowest rest; in a `hurry`, the first candidate."""
    best = None
    for variable in _candidates(forms, sites):
        slots = (after.slots if after else {}) | {forms.graph.slot(slot): variable}
        rest = invert(forms, forms.substitute(task, {variable: forms.graph.slot(slot)}))
        rest = _within_supports(forms, rest, slots)
        groups = [] if hurry else dependent_groups(forms, rest)
        rank = max((_rank(forms, group) for group in groups), default=0)
        if best is None or rank < best.rank:
            best = Candidate(variable, rest, slots, rank)
        if rank <= 1:
            break
    return best
