"""What some chunks of a run have found. Outcomes merge, so that no sample need be kept."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hplp_solver.ir.problem import Problem, Row
from hplp_solver.sampling import columns
from hplp_solver.sampling.columns import Column, Rows, SymbolCodes, take
from hplp_solver.sampling.draws import Draws, plain_array
from hplp_solver.sampling.estimates import SampledRow, summarise
from hplp_solver.sampling.tally import SampleTally, Sketch, Weights
from hplp_solver.sampling.traits import is_continuous
from hplp_solver.sampling.world import ChunkContext

UNKNOWN_WEIGHT = (
    "Some samples were cut off in a loop before they had met the evidence. A longer run may fit it "
    "far better than any other did, so the error is unknown. Bound the loop's length."
)


class Samples(NamedTuple):
    size: int
    values: dict[int, Column]  # By query.
    log_weights: Column
    densities: Column = np.zeros(1, int)
    groups: Column = np.zeros(1, int)  # Samples of different groups are independent.
    chains: np.ndarray | None = None

    def among(self, places: Rows) -> Samples:
        values = {query: take(column, places) for query, column in self.values.items()}
        logs, densities, groups = (take(column, places) for column in self[2:5])
        chains = None if self.chains is None else self.chains[places]
        return Samples(len(places), values, logs, densities, groups, chains)

    def by_group(self) -> Iterator[tuple[int, Samples]]:
        found = columns.group(self.groups)
        parts = map(self.among, found.places()) if len(self.groups) > 1 else [self]
        return zip(found.values.tolist(), parts, strict=True)

    def weights(self) -> Weights:
        return Weights(self.size, self.log_weights, self.densities)

    def draws(self, problem: Problem, symbols: SymbolCodes) -> Draws:
        arrays = (*self.values.values(), self.log_weights, self.densities)
        *plain, logs, counts = (plain_array(array, self.size, symbols) for array in arrays)
        labels = tuple(row.label for row in problem.queries)
        return Draws(labels, tuple(plain), logs, counts, self.chains)


@dataclass
class Outcome:
    n: int = 0
    fatal: tuple[int, Row] | None = None  # The step and evidence where all particles had died.
    tallies: dict[tuple[int, int], SampleTally] = field(default_factory=dict)  # By query and group.
    sketches: dict[int, Sketch] = field(default_factory=dict)  # By query.
    draws: list[Draws] = field(default_factory=list)  # Merging leaves these out.
    rhats: list[float] = field(default_factory=list)
    warnings: set[str] = field(default_factory=set)
    crossed: set[int] = field(default_factory=set)  # The method's suspects that went both ways.
    unweighed: bool = False  # Whether a particle was cut off in the evidence,
    guessed: bool = False  # and whether it could weigh more than it was given.

    @property
    def densities(self) -> float:
        """The fewest that any sample has; infinite if none met the evidence."""
        return min((tally.densities for tally in self.tallies.values()), default=math.inf)

    @property
    def is_cut_off(self) -> bool:
        return any(tally.undecided for tally in self.tallies.values())

    def add(self, query: int, group: int, tally: SampleTally) -> None:
        self.tallies[query, group] = self.tallies.get((query, group), SampleTally()).plus(tally)

    def record(self, problem: Problem, context: ChunkContext, samples: Samples) -> None:
        self.warnings |= context.warnings
        parts = [(group, part, part.weights()) for group, part in samples.by_group()]
        everyone = parts[0][2] if len(parts) == 1 else samples.weights()
        for query, column in samples.values.items():
            trait = context.traits[node := problem.queries[query].node]
            real = trait.continuous or (trait.lazy and is_continuous([node], context.expansions))
            tabled = True
            for group, part, weights in parts:
                tally = SampleTally.of(part.values[query], weights, context.symbols, real)
                self.add(query, group, tally)
                tabled &= tally.table is not None
            if column.ndim == 1 and not tabled:
                self._sketch(query, Sketch.of(column, everyone))

    def _sketch(self, query: int, sketch: Sketch) -> None:
        self.sketches[query] = self.sketches.get(query, Sketch()).plus(sketch)

    def merge(self, other: Outcome, continued: bool = False) -> None:
        """If it has `continued` the same chains, its R-hats cover all of them."""
        with np.errstate(all="ignore"):
            for (query, group), tally in other.tallies.items():
                self.add(query, group, tally)
            for query, sketch in other.sketches.items():
                self._sketch(query, sketch)
        worst = [] if continued else list(map(max, self.rhats, other.rhats))
        self.rhats = worst or other.rhats or self.rhats
        if other.fatal and not (self.fatal and self.fatal[0] > other.fatal[0]):
            self.fatal = other.fatal
        self.warnings |= other.warnings
        self.crossed |= other.crossed
        self.unweighed |= other.unweighed
        self.guessed |= other.guessed
        self.n += other.n

    def log_evidence(self) -> float | None:
        """The log of the mean weight."""
        least = self.densities
        own = [x for (query, _), x in self.tallies.items() if not query and x.densities == least]
        logs = [tally.scale + math.log(tally.sums[0] / self.n) for tally in own]
        return float(np.logaddexp.reduce(logs)) if logs and not self.unweighed else None

    def estimates(self, problem: Problem, blank: SampledRow, independent: bool) -> list[SampledRow]:
        """`blank` has what all rows share."""
        groups: list[list[SampleTally]] = [[] for _ in problem.queries]
        for (query, _), tally in self.tallies.items():
            groups[query].append(tally)
        warnings, found = (*blank.warnings, *sorted(self.warnings)), []
        for query, (row, tallies) in enumerate(zip(problem.queries, groups, strict=True)):
            estimate = replace(blank, query=row.label)
            if tallies:
                rhat, sketch = self.rhats[query] if self.rhats else None, self.sketches.get(query)
                estimate = replace(estimate, n=self.n, rhat=rhat, warnings=warnings)
                with np.errstate(all="ignore"):
                    estimate = summarise(estimate, row.node, tallies, sketch, independent)
                if self.guessed:
                    doubts = (*estimate.warnings, UNKNOWN_WEIGHT)
                    estimate = replace(estimate, stderr=math.inf, warnings=doubts)
            found.append(estimate)
        return found
