"""The page's part on decisions, outcomes and the score."""

from dataclasses import dataclass

import polars as pl

from ..compute.overview import NOT_ASSESSED
from ..compute.report import Report
from .heat import periods_with_gaps
from .lines import Line, LineChart, line_chart

ESTIMATES = ("expected_bad_rate", "estimated_auc")

_SCORE = ("auc", "auc_low", "auc_high", "gini", "ks", "predicted_bad_rate", *ESTIMATES)
_LABELS = ("status", "row_count", "approval_rate", "observed", "observed_rate", "bad_rate", "bad_rate_amount")


@dataclass(frozen=True)
class Outcomes:
    charts: list[LineChart]
    slices: pl.DataFrame  # the whole window, its segments, then each period
    bands: pl.DataFrame
    not_assessed: str | None
    estimated: bool


def outcomes(report: Report) -> Outcomes | None:
    """None if the monitor has no label, decision or score."""
    score = report.table("performance").select("period", "segment", "benchmark_auc", *_SCORE)
    both = report.table("labels").join(score, on=["period", "segment"], how="left", maintain_order="left")
    columns = report.metadata.get("parameters", {}).get("columns", {})
    if both.is_empty() or not any(columns.get(role) for role in ("target", "bad_date", "decision", "score")):
        return None
    whole = both.filter(period="all", segment="all").row(0, named=True)
    calendar = ~pl.col("period").is_in(["all", "latest"])
    slices = both.filter(calendar | (pl.col("period") == "all") | (pl.col("segment") == "all"))
    slices = slices.sort(calendar, maintain_order=True).select("period", "segment", *_LABELS, *_SCORE)
    bands = report.table("calibration").filter(period="all", segment="all")
    periods = periods_with_gaps(report, both.filter(calendar)["period"], "window", "outcome_window")
    axis = pl.Series("period", periods, pl.String).to_frame()
    return Outcomes(
        _charts(axis.join(both, on="period", how="left", maintain_order="left"), whole),
        slices.drop(each.name for each in slices if each.null_count() == len(each)),
        bands.select("label", "observed", "bad", "predicted_bad_rate", "bad_rate", "calibration_p_value"),
        NOT_ASSESSED.get(whole["status"]),
        any(both[name].is_not_null().any() for name in ESTIMATES),
    )


def _charts(rows: pl.DataFrame, whole: dict[str, float | None]) -> list[LineChart]:
    def chart(title: str, measure: str, *others: Line) -> LineChart | None:
        interval = [rows[name].to_list() for name in ("auc_low", "auc_high") if measure == "auc"]
        lines = [
            Line("benchmark", "benchmark", [whole[f"benchmark_{measure}"]] * rows.height),
            *others,
            Line("realised" + " (95%)" * bool(interval), "realised", rows[measure].to_list(), *interval),
        ]
        return line_chart(title, rows["period"].to_list(), lines, rate=measure != "auc")

    def estimate(column: str) -> Line:
        return Line("estimate", "estimated", rows[column].to_list())

    charts = [
        chart("The score's AUC", "auc", estimate("estimated_auc")),
        chart("Bad rate", "bad_rate", estimate("expected_bad_rate")),
        chart("Approval rate", "approval_rate"),
    ]
    return [each for each in charts if each]
