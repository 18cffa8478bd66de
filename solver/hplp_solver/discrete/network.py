"""Recovers a Bayesian network from an acyclic circuit.

Every gate is read as a disjunction of terms. A choice that only one term uses is that term's
noise. Gates that share noise, or have none and the same parents, are the heads of one variable,
whose states are the patterns of truth values that they can take together. So the k atoms of an
annotated disjunction become k states rather than 2^k, and evidence just removes states.
"""

from __future__ import annotations

import graphlib
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import AND, INPUT
from hplp_solver.discrete.recipes import Recipe, Shape, TooWide, recipe
from hplp_solver.discrete.simplify import Question

LONGEST_TERM = 12
PARENTS_IN_A_LINK = 3  # A gate with more becomes a chain, as a noisy-or should.


class Term(NamedTuple):
    body: list[int]
    noise: int | None


@dataclass
class Variable:
    rules: dict[int, list[Term]] = field(default_factory=dict)  # By the literal that they imply.
    parents: list[int] = field(default_factory=list)
    noises: list[tuple[int, list[int]]] = field(default_factory=list)  # A variable, some values.
    recipe: Recipe = field(init=False)


class Network:
    def __init__(self, question: Question, size: Callable[[int], int], budget: Budget) -> None:
        """`size` gives the number of values of each of the circuit's variables."""
        self.circuit, self._budget = question.circuit, budget
        gates = self.circuit.cone(question.roots)
        if any(gate in self.circuit.cycle for gate in gates):
            raise TooWide
        self.variables: list[Variable] = []  # Parents first.
        self.heads: dict[int, tuple[int, int, int]] = {}  # A gate's variable, bit and sign.
        try:
            families = self._families(self._rules(gates, question.roots, share_noise=True))
        except graphlib.CycleError:
            families = self._families(self._rules(gates, question.roots, share_noise=False))
        deterministic: dict[frozenset[int], int] = {}
        for family in families:
            budget.check()
            for link in self._links(family) if len(family) == 1 else [family]:
                self._add(link, deterministic)
        evidence = set(question.evidence)
        recipes: dict[Shape, Recipe] = {}  # The steps of a chain are mostly alike.
        for variable in self.variables:
            budget.check()
            key = self._describe(variable, evidence, size)
            if key not in recipes:
                recipes[key] = recipe(key, budget)
            variable.recipe = recipes[key]

    def states_where(self, literal: int) -> tuple[int, list[bool]]:
        """The literal's variable, and its truth in each state."""
        index, bit, sign = self.heads[literal >> 1]
        patterns = self.variables[index].recipe.patterns
        return index, [bool((pattern >> bit ^ sign ^ literal) & 1) for pattern in patterns]

    def _rules(
        self, gates: list[int], roots: list[int], share_noise: bool
    ) -> dict[int, list[Term]]:
        kinds, args, inputs = self.circuit.kinds, self.circuit.args, self.circuit.inputs
        uses = Counter(a >> 1 for gate in gates for a in args[gate])
        uses.update(2 * [root >> 1 for root in roots])
        atoms = Counter(inputs[gate][0] for gate in gates if gate in inputs)
        shared = {inputs[gate][0] for gate in gates if gate in inputs and uses[gate] > 1}
        if not share_noise:
            shared.update(variable for variable, count in atoms.items() if count > 1)
        bodies: dict[int, list[list[int]]] = {}
        inlined = set()
        for gate in reversed(gates):
            self._budget.check()
            if kinds[gate] == INPUT or gate in inlined:
                continue
            terms = bodies[2 * gate + kinds[gate]] = []  # AND is the negation of a disjunction.
            for a in args[gate]:
                a ^= kinds[gate]
                below = args[a >> 1]
                if (
                    kinds[a >> 1] ^ a & 1 == AND
                    and uses[a >> 1] == 1
                    and len(below) <= LONGEST_TERM
                ):
                    inlined.add(a >> 1)
                    terms.append([b ^ a & 1 for b in below])
                else:
                    terms.append([a])
                own = [inputs[b >> 1][0] for b in terms[-1] if b >> 1 in inputs]
                shared.update([variable for variable in own if variable not in shared][:-1])
        rules = {
            2 * gate: [Term([], 2 * gate)]
            for gate in gates
            if gate in inputs and inputs[gate][0] in shared
        }
        for head, terms in reversed(bodies.items()):
            self._budget.check()
            rules[head] = []
            for term in terms:
                noise = [a for a in term if a >> 1 in inputs and inputs[a >> 1][0] not in shared]
                rules[head].append(Term([a for a in term if a not in noise], (*noise, None)[0]))
        return rules

    def _families(self, rules: dict[int, list[Term]]) -> list[dict[int, list[Term]]]:
        """Groups the heads that share noise, each group after those that it reads."""
        inputs = self.circuit.inputs
        noises = {
            head: [inputs[term.noise >> 1][0] for term in terms if term.noise]
            for head, terms in rules.items()
        }
        users = defaultdict(list)
        for head, variables in noises.items():
            for variable in variables:
                users[variable].append(head)
        leader: dict[int, int] = {}
        families: dict[int, dict[int, list[Term]]] = defaultdict(dict)
        for start in rules:
            self._budget.check()
            stack = [start]
            while stack:
                head = stack.pop()
                if head >> 1 not in leader:
                    leader[head >> 1] = start
                    stack += [user for noise in noises[head] for user in users.pop(noise, ())]
            families[leader[start >> 1]][start] = rules[start]
        reads = {
            start: [leader[a >> 1] for terms in family.values() for t in terms for a in t.body]
            for start, family in families.items()
        }
        placed: set[int] = set()
        for start, parents in reads.items():
            if not placed.issuperset(parents):
                return [families[s] for s in graphlib.TopologicalSorter(reads).static_order()]
            placed.add(start)
        return list(families.values())

    def _links(self, family: dict[int, list[Term]]) -> list[dict[int, list[Term]]]:
        [(head, terms)] = family.items()
        noises = [self.circuit.inputs[term.noise >> 1][0] for term in terms if term.noise]
        if len(set(noises)) < len(noises):
            return [family]  # Links must not share a noise.
        links = []
        link: list[Term] = []
        parents: set[int] = set()
        for term in terms:
            own = {self.heads[a >> 1][0] for a in term.body}
            if parents and not own <= parents and len(own | parents) > PARENTS_IN_A_LINK:
                partial = self.circuit.append(INPUT)  # Only its number is used.
                links.append({partial: link})
                link, parents = [Term([partial], None)], {-1}
            link.append(term)
            parents |= own
        return [*links, {head: link}]

    def _add(self, family: dict[int, list[Term]], deterministic: dict[frozenset[int], int]) -> None:
        terms = [term for terms in family.values() for term in terms]
        parents = list(dict.fromkeys(self.heads[a >> 1][0] for term in terms for a in term.body))
        index = len(self.variables)
        if not any(term.noise for term in terms):
            index = deterministic.setdefault(frozenset(parents), index)
        if index == len(self.variables):
            self.variables.append(Variable(parents=parents))
        rules = self.variables[index].rules
        for head in family:
            self.heads[head >> 1] = index, len(rules), head & 1
            rules[head] = family[head]

    def _describe(
        self, variable: Variable, evidence: set[int], size: Callable[[int], int]
    ) -> Shape:
        """All that the variable's recipe depends on. This also lists its noises."""
        position = {parent: i for i, parent in enumerate(variable.parents)}
        noises: dict[int, tuple[int, list[int]]] = {}
        rules = []
        true = false = 0
        for bit, (head, terms) in enumerate(variable.rules.items()):
            true |= (head in evidence) << bit
            false |= (head ^ 1 in evidence) << bit
            for body, noise in terms:
                tests = []
                for a in body:
                    parent, parent_bit, sign = self.heads[a >> 1]
                    tests.append((position[parent], parent_bit, a & 1 == sign))
                chance = None
                if noise:
                    source, value = self.circuit.inputs[noise >> 1]
                    place, values = noises.setdefault(source, (len(noises), []))
                    chance = place, len(values), not noise & 1
                    values.append(value)
                rules.append((bit, tuple(tests), chance))
        variable.noises = [(source, values) for source, (_, values) in noises.items()]
        return Shape(
            tuple(self.variables[parent].recipe.patterns for parent in variable.parents),
            tuple((len(values), len(values) < size(source)) for source, values in variable.noises),
            tuple(rules),
            true,
            false,
        )
