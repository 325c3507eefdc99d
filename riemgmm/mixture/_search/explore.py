"""Find the most promising start: race varied ones, regroup the leader, and hold a final."""

import dataclasses
from itertools import chain, cycle, islice

import numpy as np

from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._degeneracy import find_collapse
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._search import split_merge as moves
from riemgmm.mixture._search.halving import Entrant, Race
from riemgmm.mixture._search.starts import Cloud, draw_starts

LINE_UP = (
    "kmeans",
    "whitened",
    "kmeans",
    "random-rows",
    "k-means++",
    "whitened",
    "kmeans",
    "random",
)
RESERVES = ("whitened", "random-rows", "whitened", "kmeans", "whitened", "random")
# Multiplications in one pass of all starts: what goes unnoticed, and what is worth waiting for.
CHEAP, AMPLE = 3e6, 1e9
PARTITION_CELLS = 2**18
REGROUPINGS = 10
# Which component to split: the powers of its weight and width that count, and the noise added.
SPLIT_TASTES = ((1, 2, 0.3), (1, 0, 1.0), (0, 2, 0.5), (1, 2, 0.5), (0, 0, 1.0))
# Regrouping goes on while it gains this much, in nats a row.
WORTH_REPEATING = 0.01
FINALISTS, FINAL_STEPS = 4, 3


class Explorer:
    """Proposes and compares starts for one model, mostly on the sample."""

    def __init__(
        self, data: Dataset, model: Model, full: Likelihood, rng: np.random.Generator
    ) -> None:
        self.data, self.model, self.rng = data, model, rng
        self.cloud = Cloud(data, model)
        self.sample = full.on(data.sample)
        single = Model(model.kind, 1, model.d)
        whole = draw_starts("random", 1, self.cloud, single, self.sample, np.random.default_rng(0))
        flat = int(find_collapse(whole, single, data).directions.sum())
        self.race = Race(data, model, self.sample, flat, all_rows=data.survey.sample_is_whole)
        self._final = Race(data, model, full, flat, all_rows=True)

    def effort(self, budget: float, least: int, most: int) -> int:
        """How many mixtures `budget` multiplications buy in a pass over the sample."""
        g, e = self.model.kind.block_shape(self.model.d)
        cost = self.model.k * (self.data.sample.n + 20 * e) * (g * e * (e + 3) // 2 + 20)
        return int(np.clip(budget / cost, least, most))

    def explore(self, count: int | None, strategy: str | None, *others: Entrant) -> list[Entrant]:
        """`count` fresh starts and the `others`, raced; the best is first."""
        usual = self.effort(AMPLE, 4, self.effort(CHEAP, len(LINE_UP), 40))
        count = count or (1 if self.model.k == 1 else usual)
        entrants = self.race.run([*others, *self._draw(count, strategy)])
        if len(entrants) == 1:
            return entrants
        leader = entrants[0]
        variants = self._regroup(leader)[: FINALISTS - 1] if self.model.k > 2 else [leader]
        if not self.data.survey.sample_is_whole:
            # The sample cannot tell apart optima that are within its own noise.
            rivals = entrants[1 : 1 + FINALISTS - len(variants)]
            final = self._final.sprint(variants + rivals, steps=FINAL_STEPS)
            variants = [each for each in final if each not in rivals]
            ahead = final[: final.index(variants[0])]
            rest = [each for each in entrants[1:] if each not in ahead]
            return [*ahead, variants[0], *rest]
        return [variants[0], *entrants[1:]]

    def _draw(self, count: int, strategy: str | None) -> list[Entrant]:
        names = (
            [strategy] * count if strategy else list(islice(chain(LINE_UP, cycle(RESERVES)), count))
        )
        # A partition is k × m numbers, so only a few are drawn at once.
        most = min(
            self.race.stack_size, max(1, PARTITION_CELLS // (self.model.k * self.data.sample.n))
        )
        entrants = []
        for name in dict.fromkeys(names):
            for first in range(0, names.count(name), most):
                size = min(most, names.count(name) - first)
                stack = draw_starts(name, size, self.cloud, self.model, self.sample, self.rng)
                entrants += [Entrant(name, stack.take(i)) for i in range(size)]
        return entrants

    def _regroup(self, leader: Entrant) -> list[Entrant]:
        """The leader and its variants, best first, after split-and-merge moves (Ueda et al.)."""
        variants = [leader]
        for _ in range(1 + self.model.k // 2):
            best = variants[0]
            proposals = [
                dataclasses.replace(best, parameters=parameters)
                for parameters in self._regroupings(best.parameters)
            ]
            proposals = self.race.sprint(self.race.sprint(proposals), len(proposals) // 2)[:2]
            variants = self.race.sprint([best, *proposals, *variants[1:]], 3)
            if variants[0].rank < (best.rank[0], best.rank[1] + WORTH_REPEATING):
                break
        return variants

    def _regroupings(self, parameters: Parameters) -> list[Parameters]:
        """Each merges a pair that loses little by it, and splits a heavy or wide component."""
        weights, rng, found = parameters.weights, self.rng, []
        pairs = sorted(
            moves.similar_pairs(parameters),
            key=lambda pair: pair[0] / (1 / weights[pair[1]] + 1 / weights[pair[2]]),
        )
        log_widths = np.log(parameters.factors.diagonal(0, -2, -1)).mean((1, 2))
        for i in range(self.effort(AMPLE, 3, REGROUPINGS)):
            _, kept, freed = pairs[min(len(pairs), rng.geometric(0.3)) - 1]
            merged = moves.merge(parameters, kept, freed, self.model)
            by_weight, by_width, noise = SPLIT_TASTES[i % len(SPLIT_TASTES)]
            scores = by_weight * np.log(merged.weights) + by_width * log_widths
            scores[kept] -= 1
            scores[freed] = -np.inf
            source = int((scores + rng.gumbel(0, noise, len(scores))).argmax())
            found.append(
                self._split(merged, source, freed, 0 if by_width else int(rng.integers(3)))
            )
        return found

    def _split(self, parameters: Parameters, source: int, target: int, variety: int) -> Parameters:
        factor = parameters.factors[source]
        direction = moves.split_direction(factor, self.cloud.scale, variety, self.model, self.rng)
        return moves.split(parameters, source, target, direction, self.model)

    def splits(self, parameters: Parameters, target: int, count: int) -> list[Entrant]:
        """`count` ways to give the weightless `target` half of a component, heaviest first."""
        sources = [j for j in np.argsort(-parameters.weights).tolist() if j != target]
        turns = [divmod(i, len(sources)) for i in range(count)]
        return [
            Entrant("split", self._split(parameters, sources[at], target, variety))
            for variety, at in turns
        ]

    def reuse(self, parameters: Parameters, kept: int, freed: int) -> Parameters:
        """The best new place for component `freed`, once it is merged into `kept`."""
        merged = moves.merge(parameters, kept, freed, self.model)
        return self.race.run(self.splits(merged, freed, self.effort(CHEAP, 6, 12)))[0].parameters
