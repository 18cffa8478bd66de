"""How the parts of a task depend on each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from hplp_solver.ir import parts
from hplp_solver.ir.modules import modules
from hplp_solver.ir.nodes import And, Cases, Less, Node, Not, Number, Or, Sum, Var, by_id, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Forms, Task, terms_of
from hplp_solver.normal_form.masks import Packed, pack, places, unpack

T = TypeVar("T")
CONNECTIVES = (And, Or, Not)


def conjuncts(forms: Forms, formula: Node) -> tuple[list[Node], set[Node]]:
    """The parts of nested conjunctions, and all the nodes met on the way, which hold too."""
    met: set[Node] = set()
    return sorted(parts.conjuncts(forms.graph, formula, met), key=by_id), met


def components(items: Iterable[T], mask_of: Callable[[T], int]) -> list[list[T]]:
    """Groups the items that share a bit, directly or through others."""
    masks: list[Packed] = []
    parent: list[int] = []
    owner: dict[int, int] = {}
    seen, items = 0, list(items)

    def find(index: int) -> int:
        while parent[index] != index:
            parent[index] = index = parent[parent[index]]
        return index

    for index, item in enumerate(items):
        mask = mask_of(item)
        shared = mask & seen
        seen |= mask
        parent.append(index)
        for place in places(mask ^ shared):
            owner[place] = index
        while shared:
            other = find(owner[shared.bit_length() - 1])
            joined = unpack(masks[other])
            shared ^= shared & joined
            mask, masks[other], parent[other] = mask | joined, 0, index
        masks.append(pack(mask))
    groups: dict[int, list[T]] = {}
    for index, item in enumerate(items):
        groups.setdefault(find(index), []).append(item)
    return list(groups.values())


def independent_tasks(forms: Forms, task: Task) -> list[Task]:
    """Tasks that share no variable and multiply to this one, but for its weight's offset."""
    parts = [
        (1, part) for part in conjuncts(forms, task.formula)[0] if part is not forms.graph.true
    ]
    return [
        Task(
            forms.conjoin(node for _, node in group if node.boolean),
            forms.sum(term for term in group if not term[1].boolean),
        )
        for group in components(
            [*parts, *flattened(task.weight)[0]], lambda term: forms.free(term[1])
        )
    ]


def commonest(masks: Iterable[int], allowed: int) -> int:
    """The allowed bits that the most masks have, counted for all bits at once in binary."""
    planes: list[int] = []
    for carry in masks:
        for place, plane in enumerate(planes):
            if not carry:
                break
            planes[place], carry = plane ^ carry, plane & carry
        if carry:
            planes.append(carry)
    for plane in reversed(planes):
        allowed = allowed & plane or allowed
    return allowed


def shared_bits(masks: Iterable[int]) -> int:
    seen = shared = 0
    for mask in masks:
        shared |= seen & mask
        seen |= mask
    return shared


def union(masks: Iterable[int]) -> int:
    total = 0
    for mask in masks:
        total |= mask
    return total


def atoms_of(roots: Iterable[Node]) -> list[Node]:
    nodes = postorder(roots, lambda n: type(n) in CONNECTIVES)
    return [node for node in nodes if type(node) not in CONNECTIVES]


def is_threshold(forms: Forms, atom: Node) -> bool:
    """Whether the atom compares one variable, whose parameters are given, with the context."""
    if type(atom) is not Less:
        return False
    (_, lead), *others = terms_of(atom.args[0])[0]
    single = type(lead) is Var and forms.free(lead) == forms.bits[lead]
    return single and not (others and forms.is_random(others[0][1]))


def ladders_of(atoms: Iterable[Node]) -> list[list[Node]]:
    """Atoms that differ only in their limit, sorted so that each threshold implies the next."""
    ladders: dict[Node, list[Node]] = defaultdict(list)
    for atom in atoms:
        ladders[atom.args[0]].append(atom)

    def rung(atom: Node) -> tuple[Number, bool]:
        return terms_of(atom.args[1])[1], type(atom) is Less and not atom.strict

    return [sorted(ladder, key=rung) for ladder in ladders.values()]


class Site(NamedTuple):
    """An atom or a weight that cannot be an exact leaf until more variables are given."""

    node: Node  # For a weight, the whole factor that it is a case of.
    variables: Packed  # Its continuous and count variables.
    weight: bool

    @property
    def mask(self) -> int:
        return unpack(self.variables)


def hard_sites(forms: Forms, task: Task) -> list[Site]:
    conditions, values = [task.formula], []
    for _, factor in flattened(task.weight)[0]:
        for node in postorder([factor], lambda n: type(n) in (Cases, Sum)):
            if node.boolean:
                conditions.append(node)
            elif type(node) not in (Cases, Sum):
                values.append((factor, node))
    numeric = forms.continuous | forms.counts
    atoms = [atom for atom in atoms_of(conditions) if forms.mask(atom) & numeric]
    hard = [(atom, atom) for atom in atoms if not is_threshold(forms, atom)] + values
    # Thresholds on those variables matter too: they are cuts, or tie a variable to the context.
    tied, known = union(forms.mask(part) for _, part in hard) & numeric, {node for node, _ in hard}
    hard += [(atom, atom) for atom in atoms if atom not in known and forms.mask(atom) & tied]
    masks = ((node, forms.mask(part) & numeric) for node, part in hard)
    return [Site(node, pack(mask), not node.boolean) for node, mask in masks if mask]


def switches_in(forms: Forms, sites: Iterable[Site]) -> list[Node]:
    """The choices between values inside the sites' constraints."""
    atoms = (site.node for site in sites if not site.weight)
    return [
        node
        for node in postorder(atoms, lambda n: n.boolean or forms.switches(n))
        if type(node) is Cases
    ]


def switching(forms: Forms, sites: Iterable[Site]) -> int:
    """The variables that make those choices."""
    return union(
        forms.free(when) for node in switches_in(forms, sites) for when in node.args[:-1:2]
    )


def has_context(forms: Forms, task: Task) -> bool:
    return bool((forms.mask(task.formula) | forms.mask(task.weight)) & CONTEXT)


def free_in(forms: Forms, task: Task) -> int:
    return forms.free(task.formula) | forms.free(task.weight)


def find_modules(forms: Forms, roots: Sequence[Node]) -> set[Node]:
    """The nodes whose variables are reached through them alone."""
    return modules(roots, forms.is_random)
