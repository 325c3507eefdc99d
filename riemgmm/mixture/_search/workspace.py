"""What a search works on: the data, which all models share, and one model's objective."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from riemgmm._arrays import Array
from riemgmm._caching import cached_property
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._data.rows import Rows
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._local.penalised import PenalisedLikelihood
from riemgmm.mixture._model.floor import Floor
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.pseudo_rows import PseudoRows
from riemgmm.mixture._search.partitions import Views, pooled_variances

# Multiplications in one pass of all starts: what goes unnoticed, and what is worth waiting for.
CHEAP, AMPLE = 3e6, 1e9


class Workspace:
    """The data, its passes and its random numbers. `count_passes` is told the rows done, over n."""

    def __init__(
        self, data: Dataset, rng: np.random.Generator, count_passes: Callable[[float], None]
    ) -> None:
        self.data, self.rng, self.count_passes = data, rng, count_passes
        self.all_rows = self.passes_over(data.merged_rows)

    def passes_over(self, rows: Rows) -> Likelihood:
        """Passes over `rows`, which hold all the data."""
        survey = self.data.survey
        return Likelihood(rows, survey.total_weight, self.count_passes, survey.n_rows)

    @cached_property
    def sample(self) -> Likelihood:
        """Passes over the sample."""
        count, share = self.count_passes, self.data.sample.n / self.data.survey.n_rows
        return Likelihood(self.data.sample, 1.0, lambda mixtures: count(share * mixtures))

    @cached_property
    def views(self) -> Views:
        """The sample, as the starts see it."""
        return Views(self.data)


class Search:
    """The objective of one model on all rows, `exact` or `fast`, and on the `sample`."""

    def __init__(self, workspace: Workspace, model: Model, floor: Floor) -> None:
        self.workspace, self.model, self.rng = workspace, model, workspace.rng
        self.data, self.survey = workspace.data, workspace.data.survey
        self._pseudo_rows = pseudo_rows = PseudoRows.of(
            self.data, cache(partial(_pooled, workspace, model, floor))
        )
        self.exact = PenalisedLikelihood(workspace.all_rows, model, floor, pseudo_rows)
        self.fast = replace(self.exact, single=True)

    @cached_property
    def sample(self) -> PenalisedLikelihood:
        """Built on demand: a good start from the caller needs none."""
        pseudo_rows = replace(self._pseudo_rows, n=self.data.n_sampled)
        return replace(self.fast, likelihood=self.workspace.sample, pseudo_rows=pseudo_rows)

    def effort(self, budget: float, least: int, most: int) -> int:
        """How many mixtures `budget` multiplications buy in a pass over the sample."""
        g, e = self.model.kind.block_shape(self.model.d)
        cost = self.model.k * (self.sample.likelihood.rows.n + 20 * e) * (g * e * (e + 3) // 2 + 20)
        return int(np.clip(budget / cost, least, most))


def _pooled(workspace: Workspace, model: Model, floor: Floor) -> Array:
    """The diagonal of T, shape (g, e): of the model's type, and nowhere under the floor."""
    data, shape = workspace.data, (1, *floor.variances.shape, 1)
    least = np.where(data.constant[data.columns], 0, data.resolution.scale**2)
    variances = np.maximum(pooled_variances(workspace.views, model.k), least).reshape(shape)
    pooled: Array = np.maximum(model.kind.share(variances)[0, ..., 0], floor.variances)
    return pooled
