"""A task under the planner's eye, with what several rules need to know of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from hplp_solver.ir.nodes import Cases, Node
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Forms, Task, Terms
from hplp_solver.normal_form.structure import (
    Site,
    atoms_of,
    find_modules,
    free_in,
    hard_sites,
    union,
)
from hplp_solver.planning.continuation import is_later_chance

if TYPE_CHECKING:
    from hplp_solver.planning.planner import Planner


@dataclass
class Case:
    planner: Planner
    forms: Forms
    task: Task

    def of(self, task: Task) -> Case:
        return Case(self.planner, self.forms, task)

    @cached_property
    def free(self) -> int:
        return free_in(self.forms, self.task)

    @property
    def plain(self) -> bool:
        """Whether it asks for a probability, with no weight."""
        return self.task.weight is self.forms.zero

    @property
    def weighted(self) -> bool:
        """Whether its value can exceed 1."""
        return not self.plain and not is_later_chance(self.task.weight)

    @cached_property
    def sites(self) -> list[Site]:
        return hard_sites(self.forms, self.task)

    @cached_property
    def site_choices(self) -> int:
        """The choices that occur inside the sites."""
        return union(self.forms.free(site.node) for site in self.sites) & self.forms.choices

    @cached_property
    def modules(self) -> set[Node]:
        return find_modules(self.forms, self.task)

    @cached_property
    def decided(self) -> list[Node]:
        """The atoms that the context settles."""
        return [atom for atom in atoms_of([self.task.formula]) if self.forms.mask(atom) == CONTEXT]

    @cached_property
    def weight_cases(self) -> Terms:
        return [term for term in flattened(self.task.weight)[0] if type(term[1]) is Cases]
