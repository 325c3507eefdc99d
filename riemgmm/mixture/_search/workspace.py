"""What all the searches on one dataset share."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._search.partitions import Views


class Workspace:
    """The data, its passes and its random numbers. `count_passes` is told the rows done, over n."""

    def __init__(
        self, data: Dataset, rng: np.random.Generator, count_passes: Callable[[float], None]
    ) -> None:
        self.data, self.rng, self.count_passes = data, rng, count_passes
        self.all_rows = Likelihood(data.merged_rows, data.survey.total_weight, count_passes)

    @cached_property
    def sample(self) -> Likelihood:
        """Passes over the sample."""
        count, share = self.count_passes, self.data.sample.n / self.data.survey.n_rows
        return Likelihood(self.data.sample, 1.0, lambda mixtures: count(share * mixtures))

    @cached_property
    def views(self) -> Views:
        """The sample, as the starts see it."""
        return Views(self.data)
