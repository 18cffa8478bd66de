"""Recovers a Bayesian network from an acyclic circuit.

Every gate is read as a disjunction of terms. A choice that only one term uses is that term's
noise. Gates that share noise, or fill different rows of one table, are the heads of one variable,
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
from hplp_solver.discrete.circuit import INPUT
from hplp_solver.discrete.definitions import define
from hplp_solver.discrete.recipes import RuleShape, TableRecipe, TooWide, recipe
from hplp_solver.discrete.simplify import CircuitQuery

RETRIES = 4
SIBLINGS = 4  # The latest variables with the same parents that a head may join.
PARENTS_IN_A_LINK = 2  # A gate with more becomes a chain, as a noisy-or should.


class NoisyBody(NamedTuple):
    body: list[int]
    noise: int | None


Rules = dict[int, list[NoisyBody]]  # By the literal that they imply.


class Tangled(Exception):  # noqa: N818 - a signal to treat their noises as parents
    """Heads that share noise depend on each other."""

    def __init__(self, heads: set[int]) -> None:
        self.heads = heads


@dataclass(slots=True)
class NetworkVariable:
    parents: list[int]
    rules: Rules = field(default_factory=dict)
    rows: set[frozenset[int]] = field(default_factory=set)  # The bodies of its terms.
    noisy: bool = False
    noises: list[tuple[int, list[int]]] = field(default_factory=list)  # A variable, some values.
    recipe: TableRecipe = field(init=False)


class Network:
    def __init__(self, question: CircuitQuery, size: Callable[[int], int], budget: Budget) -> None:
        """`size` gives the number of possible values of each of the circuit's variables."""
        self.circuit, self._budget = question.circuit, budget
        gates = self.circuit.cone(question.roots)
        if any(gate in self.circuit.cycle for gate in gates):
            raise TooWide
        self.variables: list[NetworkVariable] = []  # Parents first.
        self.heads: dict[int, tuple[int, int, int]] = {}  # A gate's variable, bit and sign.
        families = self._acyclic_families(gates, question.roots)
        siblings: dict[frozenset[int], list[int]] = defaultdict(list)
        for family in families:
            budget.check()
            for link in self._links(family) if len(family) == 1 else [family]:
                self._add(link, siblings)
        evidence = set(question.evidence)
        recipes: dict[RuleShape, TableRecipe] = {}  # The steps of a chain are mostly alike.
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

    def _acyclic_families(self, gates: list[int], roots: list[int]) -> list[Rules]:
        inputs = self.circuit.inputs
        definitions = define(self.circuit, gates, roots, self._budget)
        terms = [term for terms in definitions.values() for term in terms]
        mentions = Counter(a for term in terms for a in term if a >> 1 in inputs)
        shared = {inputs[a >> 1][0] for a, count in mentions.items() if count > 1}
        shared.update(inputs[root >> 1][0] for root in roots if root >> 1 in inputs)
        # A choice and its negation are noise only where they pick between the heads of one rule.
        bodies = {
            a: {*term} - {a} for term in terms for a in term if a in mentions and a ^ 1 in mentions
        }
        shared.update(
            inputs[a >> 1][0] for a, body in bodies.items() if not body or body != bodies[a ^ 1]
        )
        for term in terms:  # Each has at most one noise.
            own = [inputs[a >> 1][0] for a in term if a >> 1 in inputs]
            shared.update([variable for variable in own if variable not in shared][:-1])
        users: dict[int, set[int]] = defaultdict(set)
        for head, terms in definitions.items():
            for a in (a for term in terms for a in term if a >> 1 in inputs):
                users[inputs[a >> 1][0]].add(head)
        linking = {variable: heads for variable, heads in users.items() if len(heads) > 1}
        for _ in range(RETRIES):
            try:
                return self._families(self._rules(gates, definitions, shared))
            except Tangled as tangle:
                shared.update(v for v, heads in linking.items() if heads & tangle.heads)
        return self._families(self._rules(gates, definitions, shared | linking.keys()))

    def _rules(
        self, gates: list[int], definitions: dict[int, list[list[int]]], shared: set[int]
    ) -> Rules:
        """The inputs of the `shared` variables become heads, and the others noise."""
        inputs = self.circuit.inputs
        rules = {
            2 * g: [NoisyBody([], 2 * g)] for g in gates if g in inputs and inputs[g][0] in shared
        }
        for head, terms in reversed(definitions.items()):
            self._budget.check()
            rules[head] = []
            for term in terms:
                noise = [a for a in term if a >> 1 in inputs and inputs[a >> 1][0] not in shared]
                rules[head].append(
                    NoisyBody([a for a in term if a not in noise], (*noise, None)[0])
                )
        return rules

    def _families(self, rules: Rules) -> list[Rules]:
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
        families: dict[int, Rules] = defaultdict(dict)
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
                break
            placed.add(start)
        else:
            return list(families.values())  # The order of definition is best, where it will do.
        try:
            return [families[start] for start in graphlib.TopologicalSorter(reads).static_order()]
        except graphlib.CycleError as error:
            raise Tangled({head for start in error.args[1] for head in families[start]}) from None

    def _links(self, family: Rules) -> list[Rules]:
        [(head, terms)] = family.items()
        noises = [self.circuit.inputs[term.noise >> 1][0] for term in terms if term.noise]
        if len(set(noises)) < len(noises):
            return [family]  # Links must not share a noise.
        links = []
        link: list[NoisyBody] = []
        parents: set[int] = set()
        reads = [{self.heads[a >> 1][0] for a in term.body} for term in terms]
        # Chains over the same parents stay narrow if they all take them in one order.
        for own, term in sorted(zip(reads, terms, strict=True), key=lambda r: max(r[0], default=0)):
            if parents and not own <= parents and len(own | parents) > PARENTS_IN_A_LINK:
                partial = self.circuit.append(INPUT)  # Only its number is used.
                links.append({partial: link})
                link, parents = [NoisyBody([partial], None)], {-1}
            link.append(term)
            parents |= own
        return [*links, {head: link}]

    def _add(self, family: Rules, siblings: dict[frozenset[int], list[int]]) -> None:
        """Joins a variable with the same parents if that is unlikely to multiply its states."""
        terms = [term for terms in family.values() for term in terms]
        parents = list(dict.fromkeys(self.heads[a >> 1][0] for term in terms for a in term.body))
        rows = {frozenset(term.body) for term in terms}
        noisy = any(term.noise for term in terms)
        known = siblings[frozenset(parents)]
        for index in known[: -SIBLINGS - 1 : -1]:
            variable = self.variables[index]
            if not (noisy or variable.noisy) or rows.isdisjoint(variable.rows):
                break
        else:
            known.append(index := len(self.variables))
            self.variables.append(variable := NetworkVariable(parents))
        variable.rows |= rows
        variable.noisy |= noisy
        rules = variable.rules
        for head in family:
            self.heads[head >> 1] = index, len(rules), head & 1
            rules[head] = family[head]

    def _describe(
        self, variable: NetworkVariable, evidence: set[int], size: Callable[[int], int]
    ) -> RuleShape:
        """All that the variable's recipe depends on. This also lists its noises."""
        position = {parent: i for i, parent in enumerate(variable.parents)}
        noises: dict[int, tuple[int, dict[int, int]]] = {}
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
                    place, values = noises.setdefault(source, (len(noises), {}))
                    chance = place, values.setdefault(value, len(values)), not noise & 1
                rules.append((bit, tuple(tests), chance))
        variable.noises = [(source, list(values)) for source, (_, values) in noises.items()]
        parents = [self.variables[parent] for parent in variable.parents]
        return RuleShape(
            tuple(parent.recipe.patterns for parent in parents),
            tuple((len(values), len(values) < size(source)) for source, values in variable.noises),
            tuple(rules),
            true,
            false,
            tuple(
                (position[above], j, pairs)
                for j, parent in enumerate(parents)
                for above, pairs in zip(parent.parents, parent.recipe.pairs, strict=True)
                if above in position
            ),
        )
