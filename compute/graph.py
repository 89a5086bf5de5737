"""The graph of a scan: runs of rows × batches of features, merged in a tree and measured batch by batch."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from .alerts import Evidence, examine
from .binning import Binning
from .cache import Cache, counts_entry, scan_digest
from .counts import EXACT_SCORES, Counts, Layout, merge
from .engine import Step
from .feature_tables import feature_tables
from .label_table import label_table
from .performance import Performance
from .sample import CHUNK_ROWS, Sample
from .scan import Scan, count
from .settings import Job
from .slices import Slices
from .tallies import Comparison, Side

_MERGE_WIDTH = 4
_BATCH_BYTES = 40 << 20  # of counts; a merge holds several such
_MOST_ROWS_PER_STEP = 8 * CHUNK_ROWS


@dataclass(frozen=True)
class Context:
    """What every batch is measured with."""

    job: Job
    slices: Slices
    undated_rows: int  # dropped before the scan
    open_alerts: frozenset[tuple[str, str | None]]  # rule and feature, from the previous report


@dataclass(frozen=True)
class Measured:
    tables: dict[str, pl.DataFrame]
    evidence: Evidence
    facts: dict[str, Any]


def batches(binnings: list[Binning], job: Job, cells: int) -> list[Layout]:
    """Few enough features in each that its counts stay small, for a sample of so many cells."""
    weighted, amounts = job.columns.weight is not None, job.columns.amount is not None
    # Rounded, so that tomorrow's slightly different window finds tonight's batches in the cache.
    sums = _BATCH_BYTES // 8 // 2 ** max(cells, 511).bit_length()
    widest = min(max(20, len(binnings) // 8), 100)
    found: list[list[Binning]] = [[]]
    used = 0
    for binning in binnings:
        needed = Layout((binning,), weighted, amounts).offsets[-1]
        if found[-1] and (used + needed > sums or len(found[-1]) == widest):
            found, used = [*found, []], 0
        found[-1].append(binning)
        used += needed
    return [Layout(tuple(batch), weighted, amounts) for batch in found]


def plan(
    samples: list[Sample], layouts: list[Layout], context: Context, cache: Cache | None, threads: int
) -> tuple[list[Step], list[str]]:
    """A step for each batch that gives its `Measured`, and the cache entries that the steps use."""
    steps, entries = [], []
    rows = sum(sample.rows for sample in samples)
    per_step = min(max(rows * len(layouts) // (8 * threads), CHUNK_ROWS), _MOST_ROWS_PER_STEP)
    runs = [[run for _, run in sample.runs(per_step)] or [()] for sample in samples]
    for layout in layouts:
        merged = []
        for sample, its_runs in zip(samples, runs, strict=True):
            scan = Scan(layout, context.job.columns, context.slices.lanes.values, sample.rows <= EXACT_SCORES)
            call = partial(count, scan=scan)
            if cache and sample.pieces:
                scan_id = scan_digest(scan)
                call = partial(cache.count, scan=scan, scan_id=scan_id)
                entries += [counts_entry(piece, scan_id) for piece in sample.pieces]
            merged.append(_merge_tree([Step(partial(call, run)) for run in its_runs]))
        steps.append(Step(partial(measure, layout, context, layout is layouts[0]), merged))
    return steps, entries


def _merge_tree(steps: list[Step]) -> Step:
    while len(steps) > 1:
        steps = [Step(merge, steps[at : at + _MERGE_WIDTH]) for at in range(0, len(steps), _MERGE_WIDTH)]
    return steps[0]


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def measure(
    layout: Layout, context: Context, first: bool, current: Counts, benchmark: Counts | None = None
) -> Measured:
    """A batch's rows of each table. The first batch also speaks for the table as a whole."""
    slices, job = context.slices, context.job
    sides = Side(current, layout, slices, False), Side(benchmark or current, layout, slices, True)
    comparison = Comparison(*sides, slices, job, benchmark is not None)
    features = comparison.features
    tables, facts = feature_tables(features), {}
    if first:
        tables["labels"] = label_table(comparison)
        facts["outcomes"] = np.union1d(*(side.cells.outcome for side in sides)).tolist()
    performance = next((Performance(each) for each in features if each.name == job.columns.score), None)
    if performance:
        tables |= performance.tables()
        facts["score"] = {
            "score_kind": performance.kind,
            "higher_score_is_riskier": performance.direction > 0,
        }
    evidence = Evidence(context.open_alerts)
    if benchmark is not None:
        examine(evidence, comparison, features, performance, context.undated_rows if first else None)
    return Measured(tables, evidence, facts)
