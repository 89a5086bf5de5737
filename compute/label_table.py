"""The `labels` table: decisions, label coverage and bad rates."""

import numpy as np
import polars as pl

from .arrays import Array, ratio
from .counts import Total
from .frames import table_from_blocks, text
from .measures import FEWEST_TO_SHOW
from .outcomes import Outcome
from .slices import Grouping
from .tallies import Comparison, Side


def outcomes(side: Side) -> dict[str, Array]:
    good, bad, eligible = (
        side.total(side.risk, rows) for rows in (side.is_good, side.is_bad, side.is_eligible)
    )
    known = good + bad
    shown = known[Total.ROWS] >= FEWEST_TO_SHOW
    decided = side.total(side.drift, side.cells.outcome != Outcome.UNDECIDED)
    approved = side.total(side.drift, side.cells.outcome <= Outcome.UNKNOWN)
    return {
        "eligible": eligible[Total.ROWS],
        "observed": known[Total.ROWS],
        "observed_rate": ratio(known[Total.WEIGHT], eligible[Total.WEIGHT]),
        "bad": bad[Total.ROWS],
        "bad_rate": ratio(bad[Total.WEIGHT], known[Total.WEIGHT] * shown),
        "bad_rate_amount": ratio(bad[Total.AMOUNT], known[Total.AMOUNT] * shown),
        "applications": decided[Total.ROWS],
        "approved": approved[Total.ROWS],
        "approval_rate": ratio(
            approved[Total.WEIGHT], decided[Total.WEIGHT] * (decided[0] >= FEWEST_TO_SHOW)
        ),
    }


def risk_rows(comparison: Comparison) -> Grouping:
    """The cells that a row of `labels` or `performance` counts: a calendar period has all of its own."""
    side, slices = comparison.current, comparison.slices
    pairs = zip(slices.each, side.risk.members(), side.drift.members(), strict=True)
    return Grouping.of(
        [risk if each.period in ("all", "latest") else np.union1d(risk, drift) for each, risk, drift in pairs]
    )


def risk_status(comparison: Comparison) -> Array:
    status = comparison.current.risk_status
    return np.where((status == "ok") & comparison.slices.partial, "partial", status)


def label_table(comparison: Comparison) -> pl.DataFrame:
    slices, side = comparison.slices, comparison.current
    found = outcomes(side)
    found |= {"status": risk_status(comparison), "row_count": side.total(risk_rows(comparison))[Total.ROWS]}
    if comparison.has_benchmark:
        then = outcomes(comparison.benchmark)
        found["benchmark_bad_rate"] = then["bad_rate"][comparison.risk_reference]
        found["benchmark_approval_rate"] = then["approval_rate"][comparison.reference]
    if not comparison.job.columns.decision:
        found = {name: values for name, values in found.items() if "app" not in name}
    block = {name: values[: slices.reported] for name, values in found.items()}
    return table_from_blocks(
        "labels", [{"period": text(slices.periods), "segment": text(slices.segments), **block}]
    )
