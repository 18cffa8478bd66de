"""Tells when two tasks differ only in the names of their variables, and so share a plan."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from hplp_solver.ir.nodes import Apply, Less, Node, Sum, Var, postorder
from hplp_solver.normal_form.forms import Combination, Forms, Task
from hplp_solver.normal_form.structure import free_in
from hplp_solver.planning.merged import MERGED

MOST_VARIABLES = 64  # Larger tasks seldom recur, and their keys would fill the memory.


class Likeness:
    def __init__(self, forms: Forms) -> None:
        self.forms = forms
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[tuple[Node, ...], int] = {}

    def key(self, task: Task) -> Hashable:
        few = free_in(self.forms, task).bit_count() <= MOST_VARIABLES
        return self._number(task) if few else task

    def _number(self, roots: Sequence[Node]) -> int:
        """Spells out the random nodes, each with the places of its arguments in that list."""
        if (roots := tuple(roots)) not in self._known:
            nodes = filter(self.forms.is_random, postorder(roots, self.forms.is_random))
            places = {node: place for place, node in enumerate(nodes)}
            spelled = [(self._label(n), *map(places.get, n.args, n.args)) for n in places]
            spelled.append(tuple(map(places.get, roots, roots)))
            self._known[roots] = self._numbers.setdefault(tuple(spelled), len(self._numbers))
        return self._known[roots]

    def _label(self, node: Node) -> Hashable:
        match node:
            case Var():
                name = node.name if node.family is MERGED else None
                meaning = name.expression if isinstance(name, Combination) else None
                level = self.forms.levels and self.forms.bits[node] & self.forms.levels
                return node.family, bool(level), meaning and (node.tag, self._number([meaning]))
            case Sum():
                return node.weights, node.offset
            case Apply():
                return node.operator
            case Less():
                return node.strict
        return type(node).__name__
