"""Fitting bins on the benchmark, a few columns at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from .arrays import Floats, is_number_type, labels_of, to_labels
from .binning import Binning
from .cache import Cache
from .digests import code_version, digest
from .edges import IN_MEMORY, fit_edges
from .engine import Engine, Step
from .errors import InputError
from .monotone import optimal_edges
from .outcomes import Outcome, days_of, outcomes_of, weights_of
from .periods import ripe
from .sample import Chunk, Sample, read
from .selection import named, reason_to_leave_out
from .settings import Job, values_for
from .survey import Survey, stride
from .values import is_numeric_text, is_text, plain

Chunks = Callable[[], Iterable[Chunk]]

_VALUES_PER_STEP = 3_000_000
_MOST_REMEMBERED_CATEGORIES = 10_000
_FINE_BINS = 50  # what optimal bins are merged from


@dataclass(frozen=True)
class Baseline:
    binnings: list[Binning]
    left_out: dict[str, str]
    entry: str | None = None  # its name in the cache

    @property
    def id(self) -> str:
        return digest([binning.fields for binning in self.binnings])[:16]


def fit(
    sample: Sample,
    features: Sequence[str],
    doubtful: set[str],
    job: Job,
    survey: Survey,
    engine: Engine,
    cache: Cache | None,
) -> Baseline:
    """Bins for the features, less those among the doubtful that turn out to be none."""
    entry = _entry(sample, features, job, survey) if cache else None
    if cache and entry and (stored := cache.load(entry)):
        return Baseline([Binning(**fields) for fields in stored[0][0]], stored[0][1], entry)
    # A column too long to hold is read again for each pass, and then it costs nothing to hold several.
    width = max(1, _VALUES_PER_STEP // sample.rows) if sample.rows <= IN_MEMORY else 4
    width = min(width, -(-len(features) // engine.threads))
    steps = [
        Step(partial(_fit_batch, sample, features[start : start + width], doubtful, job, survey))
        for start in range(0, len(features), width)
    ]
    fitted = dict(zip(features, (each for batch in engine.run("fit", steps) for each in batch), strict=True))
    binnings = [each for each in fitted.values() if isinstance(each, Binning)]
    left_out = {name: reason for name, reason in fitted.items() if isinstance(reason, str)}
    if cache and entry:
        cache.save(entry, [[binning.fields for binning in binnings], left_out], {})
    return Baseline(binnings, left_out, entry)


def _entry(sample: Sample, features: Sequence[str], job: Job, survey: Survey) -> str:
    settings = job.model_dump(include={"columns", "features", "analysis"})
    ripe_days = int(ripe(survey.days, job).sum()) if job.analysis.method == "optimal" else None
    parts = sorted(str(piece.digest) for piece in sample.pieces)
    return f"{digest([code_version(), parts, features, settings, ripe_days])}.baseline"


def _fit_batch(
    sample: Sample, features: Sequence[str], doubtful: set[str], job: Job, survey: Survey
) -> list[Binning | str]:
    columns = job.columns
    roles = columns.roles if job.analysis.method == "optimal" else [columns.weight] if columns.weight else []
    held = list(read(sample.pieces, [*features, *roles])) if sample.rows <= IN_MEMORY else None
    days = np.concatenate(survey.spread_days) if survey.spread_days and len(survey.days) else None
    bad = np.concatenate(survey.spread_bad) if survey.spread_bad else None
    categorical = named(columns.categorical, features)
    fitted: list[Binning | str] = []
    for name in features:
        chunks: Chunks = partial(read, sample.pieces, [name, *roles]) if held is None else held.copy
        reason = None
        if name in doubtful:
            values = _spread_rows(chunks(), name, stride(sample))
            reason = reason_to_leave_out(name, values, days, bad)
        fitted.append(reason or _fit_feature(name, chunks, sample, name in categorical, job))
    return fitted


def _spread_rows(chunks: Iterable[Chunk], name: str, every: int) -> pa.Array:
    picked, first_row = [], 0
    for chunk in chunks:
        picked.append(plain(chunk.get(name).take(np.arange(-first_row % every, chunk.rows, every))))
        first_row += chunk.rows
    if len({values.type for values in picked}) > 1:
        picked = [values.cast(pa.string()) for values in picked]
    return pa.concat_arrays(picked)


def _fit_feature(name: str, chunks: Chunks, sample: Sample, categorical: bool, job: Job) -> Binning:
    columns, settings = job.columns, job.feature(name)
    types = {kind for kind in sample.types_of(name) if not pa.types.is_null(kind)}
    if any(pa.types.is_nested(kind) for kind in types):
        raise InputError(f"Column {name!r} holds lists or records, so it cannot be a feature.")
    missing, special = values_for(columns.missing_values, name), values_for(columns.special_values, name)
    blank = Binning(name, "numeric", missing, list(dict.fromkeys(special)))
    categorical = categorical or settings.groups is not None
    if categorical or not types or not all(is_number_type(kind) for kind in types):
        tally = category_tally(chunks(), blank, columns.weight)
        # Text that no value of the benchmark can settle follows what the settings expect of it.
        expected = settings.cuts is not None or name == columns.score
        numbers = expected or any(not isinstance(value, str) for value in special)
        if len(tally):
            numbers = is_numeric_text(tally["label"].to_arrow(), tally["rows"].to_numpy())
        if categorical or not (numbers and all(is_text(kind) or is_number_type(kind) for kind in types)):
            if expected:
                role = "is the score" if name == columns.score else "has cuts"
                raise InputError(f"Column {name!r} {role}, so it must hold numbers, but it holds categories.")
            return _checked(_fit_categories(replace(blank, kind="categorical"), tally, job), job)
    return _checked(_fit_ranges(blank, chunks, sample.rows, job), job)


def category_tally(chunks: Iterable[Chunk], binning: Binning, weight: str | None) -> pl.DataFrame:
    """Each ordinary value's label, rows and weight."""
    parts: list[pl.DataFrame] = []
    for chunk in chunks:
        labels, index = to_labels(chunk.get(binning.feature))
        rows = np.bincount(index, minlength=len(labels))
        weights = np.bincount(index, weights_of(chunk, weight, 1)[0], len(labels)) if weight else rows
        parts.append(pl.DataFrame({"label": pl.Series(labels), "rows": rows, "weight": weights}))
        if sum(part.height for part in parts[1:]) > max(parts[0].height, IN_MEMORY):
            parts = [pl.concat(parts).group_by("label").sum()]
    declared = pl.Series(labels_of([*binning.missing_values, *binning.special_values]), dtype=pl.String)
    ordinary = ~pl.col("label").is_in(declared.implode()) & (pl.col("weight") > 0)
    return pl.concat(parts).lazy().group_by("label").sum().filter(ordinary).collect()


def _fit_categories(blank: Binning, tally: pl.DataFrame, job: Job) -> Binning:
    declared, most = job.feature(blank.feature).groups, job.analysis.max_categories
    order = pl.col("weight").cast(pl.Float64).round_sig_figs(10), pl.col("label")
    frequent = tally.top_k(max(most, _MOST_REMEMBERED_CATEGORIES), by=order, reverse=[False, True])
    labels = frequent.sort(order, descending=[True, False])["label"].to_list()
    groups = [labels_of(group) for group in declared] if declared else [[label] for label in labels[:most]]
    grouped = {label for group in groups for label in group}
    return replace(
        blank,
        declared=bool(declared),
        groups=groups,
        tail=[label for label in labels if label not in grouped] if len(labels) == len(tally) else None,
        singletons=int((tally["rows"].to_numpy() == 1).sum()),
    )


def _fit_ranges(blank: Binning, chunks: Chunks, rows: int, job: Job) -> Binning:
    name, weight, analysis = blank.feature, job.columns.weight, job.analysis
    declared = job.feature(name).cuts

    def passes() -> Iterator[tuple[Floats, Floats | None]]:
        for chunk in chunks():
            yield blank.numbers(chunk.get(name))[0], weights_of(chunk, weight, 1)[0] if weight else None

    optimal = analysis.method == "optimal" and declared is None
    n_bins = max(_FINE_BINS, analysis.n_bins) if optimal else analysis.n_bins
    cuts = fit_edges(passes, rows, n_bins, uniform=analysis.method == "uniform")
    low, high, _ = cuts.distribution.arrays
    binning = replace(blank, edges=cuts.edges, alone=cuts.alone)
    if len(low):
        center = cuts.edges[len(cuts.edges) // 2] if len(low) > 1 else float(low[0])
        binning = replace(binning, low=float(low[0]), high=float(high[-1]), center=center, top=cuts.top)
    if declared is not None:
        return replace(binning, edges=declared, alone=[], declared=True)
    if optimal and len(low) > 1:
        good, bad = _outcomes_by_bin(binning, chunks(), job)
        return replace(binning, edges=optimal_edges(binning.edges, good, bad, analysis.n_bins), alone=[])
    return binning


def _outcomes_by_bin(binning: Binning, chunks: Iterable[Chunk], job: Job) -> Floats:
    """The weight of ripe goods and of ripe bads in each range."""
    columns, sums = job.columns, np.zeros((len(Outcome), binning.size))
    for chunk in chunks:
        days = days_of(chunk, columns.time, columns)
        outcomes = outcomes_of(chunk, days, columns)
        weights = weights_of(chunk, columns.weight, 1)[0] if columns.weight else np.ones(chunk.rows)
        if columns.time in chunk.columns:
            weights *= ripe(days, job)
        numbers, _, specials = binning.numbers(chunk.get(binning.feature))
        slots = outcomes * binning.size + binning.range_codes(numbers, specials)
        sums += np.bincount(slots, weights, sums.size).reshape(sums.shape)
    if not (sums[Outcome.GOOD].any() and sums[Outcome.BAD].any()):
        raise InputError(
            'method = "optimal" needs a benchmark with ripe goods and bads, and this has not both.'
        )
    return sums[[Outcome.GOOD, Outcome.BAD], : binning.ordinary]


def _checked(binning: Binning, job: Job) -> Binning:
    points = job.feature(binning.feature).points
    least = binning.ordinary - (not binning.numeric)
    if points is not None and not least <= len(points) <= binning.size:
        raise InputError(
            f"Feature {binning.feature!r} has {len(points)} points for {least} bins. Give one for each bin "
            "and, if you wish, then for other categories, each special value and missing."
        )
    return binning
