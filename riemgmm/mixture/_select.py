"""Choose the number of components and the covariance type."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm._checks import choose, whole_number
from riemgmm._pickling import Versioned
from riemgmm.mixture._covariance import COVARIANCE_TYPES, FAMILIES, CovarianceType
from riemgmm.mixture._data import device, frames
from riemgmm.mixture._data.dataset import open_rows
from riemgmm.mixture._distribution.reductions import Reductions
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._factor_fit import NOISE, fit_factors
from riemgmm.mixture._fit import fit
from riemgmm.mixture._given import fixed_names
from riemgmm.mixture._job import Job, open_job
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._options import Options
from riemgmm.mixture._report import build_result, warn_about
from riemgmm.mixture._resampling import local_rows
from riemgmm.mixture._result import FitResult
from riemgmm.mixture._sweep import ModelFit, is_small, scores, sweep
from riemgmm.optimize import StopReason

# Each criterion's factor to the scale of BIC, where lower is better.
CRITERIA = {"bic": 1, "aic": 1, "icl": 1, "held_out": -2}
FOLDS = 5
# A full fit may improve a screened candidate's BIC by about this much, plus this much a row.
MARGIN, MARGIN_PER_ROW = 10.0, 0.02
CONTENDERS, RUNNERS_UP = 4, 3


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Versioned):
    """The `best` fit by `criterion`, and a `table` with one dict for each candidate.

    Its keys are "k", "covariance_type", "model" (mclust's name for that), "log_likelihood",
    "penalty", "n_parameters", "bic", "aic", "icl", "sound", "converged", "screened" and "chosen",
    and "held_out" if that is the criterion. `mixtures` has each row's mixture.
    """

    best: FitResult
    table: list[dict[str, Any]]
    criterion: str
    mixtures: tuple[Mixture, ...] = ()

    @property
    def ranking(self) -> list[dict[str, Any]]:
        """The rows of `table`, best first."""
        return sorted(
            self.table, key=lambda row: (not row["chosen"], _standing(row, self.criterion))
        )

    @property
    def is_at_end(self) -> bool:
        """Whether the winner has the largest k that was tried, or the least and not 1."""
        sizes = {row["k"] for row in self.table}
        return len(sizes) > 1 and self.best.mixture.n_components in {max(sizes), min(sizes)} - {1}

    def mixture(self, k: int, covariance_type: str) -> Mixture:
        """The candidate of k components and this type, or of a type that is then the same model."""
        d = self.best.mixture.n_features
        wanted = choose("covariance_type", covariance_type, COVARIANCE_TYPES).coinciding(k, d)
        for row, mixture in zip(self.table, self.mixtures, strict=False):
            kind = COVARIANCE_TYPES.get(row["covariance_type"])
            if row["k"] == k and kind and kind.coinciding(k, d) == wanted:
                return mixture
        raise ValueError(
            f"This selection has no {covariance_type} mixture with k={k}. See its table."
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the criterion against k, with one line for each covariance type."""
        from riemgmm import plot

        return plot.selection(self, ax=ax)

    def __repr__(self) -> str:
        lines = [f"Best of {len(self.table)} candidates by {self.criterion}:", repr(self.best)]
        if len(ranking := self.ranking[: 1 + RUNNERS_UP]) > 1:
            lines.append("Runners-up, by how much worse they are with their penalties:")
        for row in ranking[1:]:
            gap = _standing(row, self.criterion)[0] - _standing(ranking[0], self.criterion)[0]
            name, note = row.get("model", row["covariance_type"]), row.get("screened")
            lines.append(f"  k={row['k']}, {name}: {gap:+.2f}" + ", only screened" * bool(note))
        if self.is_at_end:
            lines.append("The winner is at the end of the range of k, so widen that range.")
        return "\n".join(lines)


def _standing(row: dict[str, Any], criterion: str) -> tuple[float, float]:
    """On the scale of BIC, with the number of parameters to break a tie."""
    penalty = 0 if criterion == "held_out" else row.get("penalty", 0)
    return CRITERIA[criterion] * row[criterion] + 2 * penalty, row["n_parameters"]


def select(
    X: Any,
    ks: int | Iterable[int] | None = None,
    *,
    covariance_types: str | Iterable[str] | None = None,
    rank: int | Iterable[int] | None = None,
    criterion: str = "bic",
    **options: Any,
) -> Selection:
    """Fit each k in `ks` (by default 1 to 9) with each type (by default all 14), and choose one.

    `criterion` is "bic", "aic", "icl" (BIC plus twice the labels' doubt, −Σ log max_j r_j) or
    "held_out" (the log-likelihood under 5-fold cross-validation). Before the first three are
    compared, each likelihood loses its "penalty": the fit's own, and one for having under ten cells
    of data for each parameter. Any k beyond the number of rows, or under that of the labels, is
    left out.

    Candidates start afresh, from splits of the one before, and from each other's optima. On up to
    4,500 rows all are converged; on more they are "screened", to a loose tolerance. Those near the
    best are then raced as by `fit`. Types that are the same model for some k are listed once.

    With `covariance_types="factor"`, each k is fitted with `rank`, or with each of several.

    `options` are those of `fit`. A `Mixture` as `init` gives the first components of every
    candidate, so `fixed` can hold known components while others are added.
    """
    if unknown := set(options) - set(fit.__kwdefaults__ or ()):
        raise TypeError(f"select has no option {min(unknown)!r}. Its options are those of fit.")
    choose("criterion", criterion, CRITERIA)
    chosen = Options(**{key: options[key] for key in options if key != "covariance_type"})
    names, sizes = options.get("covariance_type", covariance_types), _sizes(ks, chosen)
    names = [names] if isinstance(names, str) else names if names is None else list(names)
    if rank is not None or "factor" in (names or ()):
        return _select_factors(X, sizes, names, rank, criterion, chosen)
    kinds = _kinds(names, chosen)
    if criterion == "held_out" and frames.is_dask(X):
        raise ValueError("With Dask, criterion cannot be 'held_out'. Use 'bic', 'aic' or 'icl'.")
    largest = max(kinds, key=lambda kind: kind.block_shape(2)[1])
    with open_job(X, sizes[-1], largest, chosen, fewest=sizes[0]) as job:
        survey = job.data.survey
        sizes = [k for k in sizes if survey.n_labels <= k <= survey.n_rows] or sizes[-1:]
        candidates = list(sweep(job, kinds, sizes, is_small(job)))
        if criterion == "held_out" and not _cross_validate(X, job, candidates, kinds, sizes):
            criterion = "bic"
        best = _settle(candidates, criterion, job)
        result = build_result(job, best.search, best.outcome, isinstance(job.init, Mixture))
    if reason := next(filter(None, (each.outcome.interrupted for each in candidates)), None):
        result = dataclasses.replace(result, reason=reason)
    warn_about(result)
    rows = [each.row | {"chosen": each is best} for each in candidates]
    return Selection(result, rows, criterion, tuple(each.mixture for each in candidates))


def _select_factors(
    X: Any, sizes: list[int], names: list[str] | None, rank: Any, criterion: str, options: Options
) -> Selection:
    """A whole fit for each k and each rank."""
    if names != ["factor"] or criterion == "held_out" or not isinstance(options.init, str | None):
        raise ValueError(
            "To select among factor analysers, pass covariance_types='factor' alone with a rank, "
            "no Mixture as init, and the criterion 'bic', 'aic' or 'icl'."
        )
    device.require_host(X, "factor analysers")
    results: list[FitResult] = []
    rows = []
    with open_job(X, sizes[-1], NOISE, options, fewest=sizes[0]) as job:
        for k, q in product(sizes, list(rank) if np.iterable(rank) else [rank]):
            if k <= job.data.survey.n_rows and not (results and _was_stopped(results[-1])):
                results.append(result := fit_factors(job, k, q))
                row = {"k": k, "covariance_type": "factor", "model": f"rank {q}", "rank": q}
                figures = scores(job, result.mixture, result.n_parameters, 0.0)
                state = {"sound": not result.degenerate.any(), "converged": result.converged}
                rows.append(row | figures | state | {"screened": False, "chosen": False})
    winner = min(range(len(rows)), key=lambda i: _standing(rows[i], criterion))
    rows[winner]["chosen"], best = True, results[winner]
    if _was_stopped(results[-1]):
        best = dataclasses.replace(best, reason=results[-1].reason)
    warn_about(best)
    return Selection(best, rows, criterion, tuple(each.mixture for each in results))


def _was_stopped(result: FitResult) -> bool:
    return result.reason in (StopReason.CALLBACK, StopReason.MAX_TIME)


def _kinds(names: Iterable[str] | None, options: Options) -> list[CovarianceType]:
    if names is None:
        holds_covariances = "covariances" in fixed_names(options.fixed)
        only = holds_covariances and isinstance(options.init, Mixture)
        names = [options.init.covariance_type] if only else FAMILIES
    if not names:
        raise ValueError("covariance_types is empty. Name some, or leave it out to try all 14.")
    kinds = [choose("Each covariance type", name, COVARIANCE_TYPES) for name in names]
    return list(dict.fromkeys(kinds))


def _sizes(ks: int | Iterable[int] | None, options: Options) -> list[int]:
    init = options.init
    if not (init is None or isinstance(init, str | Mixture)):
        raise ValueError("In select, init cannot be labels or responsibilities. Pass a Mixture.")
    least = init.n_components if isinstance(init, Mixture) else 1
    ks = range(least, least + 9) if ks is None else ks
    name = "Each k, to include the components of init," if least > 1 else "Each k"
    sizes = sorted({whole_number(name, k, least) for k in (ks if np.iterable(ks) else [ks])})
    if not sizes:
        raise ValueError("ks is empty. Give the numbers of components to try, as range(1, 10).")
    return sizes


def _settle(candidates: list[ModelFit], criterion: str, job: Job) -> ModelFit:
    """The winner, after a full fit of it and of its closest rivals."""
    margin = MARGIN + MARGIN_PER_ROW * max(
        job.data.survey.total_weight, job.data.survey.n_effective
    )

    def standing(candidate: ModelFit) -> tuple[float, float]:
        return _standing(candidate.row, criterion)

    while True:
        ranked = sorted(candidates, key=standing)
        limit = standing(ranked[0])[0] + margin
        rivals = ranked[: 1 if criterion == "held_out" else CONTENDERS]
        waiting = [c for c in rivals if not c.raced and standing(c)[0] <= limit]
        # Growing by splits can find an optimum one component late, so try one fewer as well.
        fewer = ranked[0].row["k"] - 1, ranked[0].row["covariance_type"]
        waiting += [
            c for c in ranked if c.screened and (c.row["k"], c.row["covariance_type"]) == fewer
        ]
        if not waiting or any(each.outcome.interrupted for each in candidates):
            return ranked[0]
        waiting[0].refit()


def _folds(weights: Array, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Weights to fit and to score. A row that counts several times is dealt out as its repeats."""
    repeats, home = (
        np.floor(np.clip(weights - 1, 0, 2**53)).astype(np.int64),
        np.zeros(len(weights)),
    )
    home[weights > 0], first = rng.permutation(np.count_nonzero(weights)) % FOLDS, weights - repeats
    for fold in range(FOLDS):
        dealt = rng.binomial(repeats, 1 / (FOLDS - fold))
        repeats -= dealt
        scored = dealt + first * (home == fold)
        yield np.maximum(weights - scored, 0), scored


def _cross_validate(
    X: Any, job: Job, candidates: list[ModelFit], kinds: list[CovarianceType], sizes: list[int]
) -> bool:
    """Add the "held_out" scores to the table, and say so, unless time runs out first."""
    rows, weights = local_rows(job, "criterion='held_out'")
    if (n_rows := job.data.survey.n_rows) < 2 * max(sizes[-1], FOLDS):
        raise ValueError(f"{n_rows} rows are too few for criterion='held_out'. Use 'bic'.")
    scores = np.zeros(len(candidates))
    for fitted, scored in _folds(weights, job.workspace.rng):
        options = dataclasses.replace(
            job.options,
            sample_weight=fitted,
            background=False if job.columns.box is None else job.columns.box,
            rng=job.workspace.rng,
            callback=None,
            max_time=job.progress.time_left,
        )
        with open_job(X, sizes[-1], kinds[0], options, fewest=sizes[-1]) as fold:
            held_out = open_rows(rows, scored, job.data.workers, notes=job.data.rows.notes)
            for i, rival in enumerate(
                islice(sweep(fold, kinds, sizes, converge=False), len(scores))
            ):
                if rival.outcome.interrupted:
                    return False
                if scored.any():
                    scores[i] += Reductions.over(held_out).total(
                        rival.mixture._scorer, Scorer.logpdf
                    )
    for candidate, score in zip(candidates, scores.tolist(), strict=True):
        candidate.row["held_out"] = score
    return True
