"""What a search works on: the data, which all models share, and one model's objective."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from weakref import WeakValueDictionary

import numpy as np

from riemgmm._arrays import Array
from riemgmm._caching import cached_property
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._data.rows import LocalRows, Rows
from riemgmm.mixture._data.survey import WHOLE_SHARE
from riemgmm.mixture._estep.device_likelihood import likelihood_type
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._estep.meter import Meter
from riemgmm.mixture._local.penalised import PenalisedLikelihood
from riemgmm.mixture._model.floor import Floor
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.pseudo_rows import PseudoRows
from riemgmm.mixture._search.partitions import Views, pooled_variances

# Multiplications in a pass: what goes unnoticed, takes a millisecond, and is worth waiting for.
CHEAP, MODEST, AMPLE = 3e6, 1e7, 1e9
SUBSAMPLE_CELLS, SUBSAMPLE_ROWS = 2**24, 2**18
GROWTH = 8
# Most rows may be background, so its samples are this many times as large.
CLUTTER_ROWS = 4


class Workspace:
    """The data, its passes and its random numbers."""

    def __init__(self, data: Dataset, rng: np.random.Generator, meter: Meter) -> None:
        self.data, self.rng, self.meter = data, rng, meter
        self._pooled: dict[int, Array] = {}
        self._subsamples = WeakValueDictionary[int, Likelihood]()
        self.all_rows = self.passes_over(data.merged_rows)

    def passes_over(self, rows: Rows) -> Likelihood:
        """Passes over `rows`, which hold all the data."""
        survey = self.data.survey
        return likelihood_type(rows)(rows, survey.total_weight, self.meter, survey.n_rows)

    def passes_over_sample(self, sample: LocalRows) -> Likelihood:
        """Passes over `sample`, whose weights sum to 1."""
        rows = self.data.rows.holding(sample)
        return likelihood_type(rows)(rows, 1.0, self.meter, share=rows.n / self.data.survey.n_rows)

    @cached_property
    def sample(self) -> Likelihood:
        """Passes over the sample."""
        return self.passes_over_sample(self.data.sample)

    def subsample(self, size: int) -> Likelihood:
        """Passes over about `size` rows. Models share them, for as long as one holds them."""
        if (passes := self._subsamples.get(size)) is None:
            passes = self._subsamples[size] = self.passes_over_sample(self.data.subsample(size))
        return passes

    @cached_property
    def views(self) -> Views:
        """The sample, as the starts see it."""
        return Views(self.data)

    def pooled_variances(self, k: int) -> Array:
        """Those (d,) of a partition into k, which every covariance type shares."""
        if k not in self._pooled:
            self._pooled[k] = pooled_variances(self.views, k)
        return self._pooled[k]


class Search:
    """The objective of one model on growing sets of rows.

    Starts come from the sample that the views show (`seeding`). They are compared on a `sample`
    that is large enough for the model, and finished on all rows, `fast` or `exact`. The samples
    are built on demand: a good start from the caller needs none.
    """

    def __init__(self, workspace: Workspace, model: Model, floor: Floor) -> None:
        self.workspace, self.model, self.rng = workspace, model, workspace.rng
        self.data, self.survey, self.meter = workspace.data, workspace.data.survey, workspace.meter
        self._pseudo_rows = pseudo_rows = PseudoRows.of(
            self.data, cache(partial(_pooled, workspace, model, floor))
        )
        self.exact = PenalisedLikelihood(workspace.all_rows, model, floor, pseudo_rows)
        self.fast = replace(self.exact, single=True)
        self._largest_sample = min(SUBSAMPLE_ROWS, SUBSAMPLE_CELLS // self.data.rows.width)

    def _on(self, likelihood: Likelihood, n: float) -> PenalisedLikelihood:
        return replace(
            self.fast, likelihood=likelihood, pseudo_rows=replace(self._pseudo_rows, n=n)
        )

    @cached_property
    def seeding(self) -> PenalisedLikelihood:
        """On the data's own sample."""
        return self._on(self.workspace.sample, self.data.n_sampled)

    @cached_property
    def sample(self) -> PenalisedLikelihood:
        """On 20 rows for each that the covariances need, and at least 256 for each component."""
        _, e = self.model.kind.block_shape(self.model.d)
        wanted = max(20 * (e + 1) // self.model.kind.sharers(self.model.k), 256) * self.model.k
        wanted *= 1 if self.model.box is None else CLUTTER_ROWS
        size = min(wanted, self._largest_sample)
        if self.survey.sample_is_whole or size < WHOLE_SHARE * len(self.survey.sample):
            return self.seeding
        if self.survey.n_rows <= WHOLE_SHARE * size:
            return self.fast
        return self._on_subsample(size)

    def release_sample(self) -> None:
        """Free the rows of `sample`, which are drawn again if they are needed."""
        vars(self).pop("sample", None)

    def _on_subsample(self, size: int) -> PenalisedLikelihood:
        passes = self.workspace.subsample(size)
        return self._on(passes, passes.rows.n)

    def larger_samples(self) -> Iterator[PenalisedLikelihood]:
        """On ever more rows than `sample` has, up to a fraction of them all."""
        size, sizes = min(self.exact.likelihood.rows.n // GROWTH, self._largest_sample), []
        while size > 2 * self.sample.likelihood.rows.n:
            sizes.append(size)
            size //= GROWTH
        return map(self._on_subsample, reversed(sizes))

    @property
    def n_sampled(self) -> float:
        """The rows that `sample` counts."""
        assert self.sample.pseudo_rows is not None
        return self.sample.pseudo_rows.n

    @property
    def sample_is_whole(self) -> bool:
        """Whether `sample` has all the rows."""
        return self.survey.sample_is_whole or self.sample is self.fast

    def effort(self, budget: float, least: int, most: int) -> int:
        """How many mixtures `budget` multiplications buy in a pass over the sample."""
        g, e = self.model.kind.block_shape(self.model.d)
        if self.data.rows.notes.errors is not None:
            budget /= 4 * e + 8  # Each pair then inverts a matrix, and not in BLAS.
        cost = self.model.k * (self.sample.likelihood.rows.n + 20 * e) * (g * e * (e + 3) // 2 + 20)
        return int(np.clip(budget / cost, least, most))


def _pooled(workspace: Workspace, model: Model, floor: Floor) -> Array:
    """The diagonal of T, shape (g, e): of the model's type, and nowhere under the floor."""
    data, shape = workspace.data, (1, *floor.variances.shape, 1)
    least = np.where(data.constant[data.columns], 0, data.resolution.scale**2)
    variances = np.maximum(workspace.pooled_variances(model.k), least).reshape(shape)
    pooled: Array = np.maximum(model.kind.share(variances)[0, ..., 0], floor.variances)
    return pooled
