"""The mix of starts, and the mixtures that partitions give."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import numpy as np

from riemgmm._arrays import Array, identity
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._data.notes import Notes
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._search.halving import Candidate, stack_size
from riemgmm.mixture._search.partitions import STRATEGIES, Method, Views
from riemgmm.mixture._search.workspace import Search

MIX = ("kmeans", "kmeans", "whitened", "whitened")
# Among more whitened directions than this, k-means seldom finds those that part the clusters.
MOST_WHITENED = 16
PARTITION_CELLS = 2**18
# The shares of the rows that starts take to be no clutter.
SIGNAL_SHARES = (0.9, 0.3, 0.6, 0.12)


def draw_starts(search: Search, count: int, strategy: str | None, first: int) -> list[Candidate]:
    """`count` starts of the default mix, or of one `strategy` from its start number `first`."""
    views = search.workspace.views
    if search.model.box is None:
        return _draw_starts(search, views, count, strategy, first)
    # Clutter would draw k-means away from the clusters, so most starts see only dense places.
    starts = []
    for share, size in Counter(islice(cycle(SIGNAL_SHARES), first, first + count)).items():
        for each in _draw_starts(search, views.densest(share), size, strategy, first):
            rest = np.full(search.model.k, 1 - share)
            starts.append(replace(each, parameters=each.parameters._replace(background=rest)))
    return starts


def _draw_starts(
    search: Search, views: Views, count: int, strategy: str | None, first: int
) -> list[Candidate]:
    if strategy is None and search.model.d > MOST_WHITENED:
        strategy = "kmeans"
    names = cycle([strategy] if strategy else MIX)
    drawn, counts = Counter[str](), defaultdict[tuple[str, Method], int](int)
    for name in islice(names, count):
        counts[name, STRATEGIES[name][(first + drawn[name]) % len(STRATEGIES[name])]] += 1
        drawn[name] += 1
    model, starts = search.model, []
    sample = replace(search.seeding, single=False)
    # A partition is k × m numbers, so only a few are drawn at once.
    most = min(stack_size(model), max(1, PARTITION_CELLS // (model.k * len(views.weights))))
    drawers, jobs = [], []
    for (name, method), total in counts.items():
        for size in np.diff([*range(0, total, most), total]).tolist():
            drawers.append(name)
            jobs.append((method, size, int(search.rng.integers(2**63))))
    for name, members in zip(drawers, views.partitions(jobs, model.k), strict=True):
        members = _labelled_only(members * (views.weights > 0), views.notes)
        frame = broad_components(views, model, views.means(members) + views.centre.T)
        stack = sample.of_memberships(frame, partial(_in_block, members))
        starts += [Candidate(name, stack.take(i)) for i in range(len(members))]
    return starts


def _labelled_only(members: Array, notes: Notes) -> Array:
    """Memberships (s, k, m), where in every other start a labelled component has only such rows.

    A few labels can show clusters that k-means would not find.
    """
    if notes.labels is not None:
        known = ~notes.is_unlabelled
        has_labels = members[::2] @ known > 0
        members[::2] *= known | ~has_labels[..., None]
    return members


def _in_block(members: Array, block: Block) -> Array:
    return members[..., block.index]


def broad_components(views: Views, model: Model, means: Array) -> Parameters:
    """Components at `means` (..., k, d), each as wide as the data."""
    g, e = model.kind.block_shape(model.d)
    stack = means.shape[:-1]
    scales = np.sqrt(model.kind.share(views.scale.reshape(1, g, e, 1) ** 2))
    factors = np.broadcast_to(scales * identity(e), (*stack, g, e, e))
    return model.constrain(Parameters(np.ones(stack), means.reshape(*stack, g, e), factors))
