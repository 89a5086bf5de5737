"""The report's tables: each column's type and meaning, for Python, SQL, JSON and Excel alike."""

from dataclasses import dataclass
from typing import Literal

# A `rate` is a float that is a fraction of one; people read it as a percentage.
ColumnType = Literal["text", "integer", "float", "rate", "date", "boolean"]


@dataclass(frozen=True)
class Column:
    type: ColumnType
    meaning: str


@dataclass(frozen=True)
class Table:
    row: str  # what one row stands for
    key: tuple[str, ...]  # the columns that tell rows apart
    columns: dict[str, Column]


_COLUMNS: dict[str, Column] = {
    "feature": Column("text", "the monitored column"),
    "period": Column("text", "all, latest, or a calendar period such as 2026-08, 2026-W32, 2026-Q3"),
    "segment": Column("text", "all, or column=value"),
    "status": Column("text", "ok, or why a value is null or needs care"),
    "sample": Column("text", "benchmark or current"),
    "day": Column("date", "the calendar day"),
    "row_count": Column("integer", "rows, unweighted"),
    "psi": Column("float", "population stability index against the benchmark"),
    "psi_latest": Column("float", "PSI of the latest period"),
    "js_distance": Column("float", "Jensen-Shannon distance from the benchmark, 0 to 1"),
    "p_value": Column("float", "G-test of the bins against the benchmark's, before any correction"),
    "missing": Column("integer", "rows with a missing value"),
    "missing_rate": Column("rate", "share of rows with a missing value"),
    "unreadable": Column("integer", "missing rows that held text in a column of numbers"),
    "zero_rate": Column("rate", "share of rows that are exactly 0"),
    "top_value_share": Column("rate", "share of rows that hold the benchmark's most frequent value"),
    "mean": Column("float", "mean of the finite values that are neither missing nor special"),
    "std": Column("float", "their sample standard deviation"),
    "min": Column("float", "their minimum"),
    "max": Column("float", "their maximum"),
    "iv": Column("float", "information value"),
    "ks": Column("float", "widest gap between cumulative bads and goods"),
    "auc": Column("float", "area under the ROC curve, in the benchmark's direction"),
    "risk_status": Column("text", "ok, or why risk measures are null"),
    "rank_correlation": Column("float", "Spearman correlation of bin bad rates with the benchmark's"),
    "monotone": Column("boolean", "whether bad rates only rise or only fall over the ranges"),
    "points_shift": Column("float", "change in mean scorecard points: sum of change in share × points"),
    "description": Column("text", "the team's description of the feature"),
    "source": Column("text", "where the feature comes from"),
    "importance": Column("float", "the feature's declared weight in the model"),
    "bin": Column("integer", "the bin's position, from 0"),
    "label": Column("text", "the bin's range, category or role"),
    "lower": Column("float", "lower edge, included; null for an open end"),
    "upper": Column("float", "upper edge, excluded; null for an open end"),
    "share": Column("rate", "the bin's share of the slice's rows"),
    "observed": Column("integer", "rows with a known, ripe label"),
    "bad": Column("integer", "of those, the bads"),
    "bad_rate": Column("rate", "bads among rows with a known label"),
    "bad_rate_amount": Column("rate", "the bad rate by amount"),
    "woe": Column("float", "ln(share of bads / share of goods)"),
    "lift": Column("float", "the bin's bad rate over the slice's"),
    "psi_part": Column("float", "the bin's term of the PSI"),
    "points": Column("float", "the bin's scorecard points"),
    "eligible": Column("integer", "approved rows that are old enough to have a label"),
    "observed_rate": Column("rate", "share of eligible rows with a known label"),
    "applications": Column("integer", "rows of the drift window with a known decision"),
    "approved": Column("integer", "of those, the approved"),
    "approval_rate": Column("rate", "share of applications approved"),
    "auc_low": Column("float", "lower end of the AUC's 95% interval"),
    "auc_high": Column("float", "upper end of the AUC's 95% interval"),
    "gini": Column("float", "2 × AUC − 1"),
    "predicted_bad_rate": Column("rate", "the score's mean probability of bad, on rows with a known label"),
    "calibration_p_value": Column(
        "float", "Jeffreys test; near 0 the score understates risk, near 1 overstates"
    ),
    "expected_bad_rate": Column(
        "rate", "estimate from the benchmark's outcome by score band; needs no label"
    ),
    "estimated_auc": Column("float", "estimate from the benchmark's outcome by score band; needs no label"),
    "rule": Column("text", "the rule that raised the alert"),
    "severity": Column("text", "warning or critical"),
    "since": Column("date", "the day on which the problem began, where the data has dates"),
    "state": Column("text", "new, worse, ongoing or acknowledged"),
    "value": Column("float", "what the rule measured"),
    "benchmark_value": Column("float", "the same measure in the benchmark, where it has one"),
    "threshold": Column("float", "the limit that the effect passed"),
    "message": Column("text", "the alert in one sentence"),
    "cause": Column("text", "bins, mix, segment, source or same_day"),
    "detail": Column("text", "the explanation in one sentence; an association, not proof"),
    "title": Column("text", "the finding's headline"),
    "text": Column("text", "the finding's paragraph"),
    "evidence": Column("text", "comma-separated rows or cells, counted from 0: alerts[0], trend[7].psi"),
    "author": Column("text", "rules, or the model's name"),
}


def _table(row: str, key: str, others: str, **own: Column) -> Table:
    def column(name: str) -> Column:
        if known := own.get(name) or _COLUMNS.get(name):
            return known
        current = _COLUMNS[name.removeprefix("benchmark_")]
        return Column(current.type, f"the benchmark's {name.removeprefix('benchmark_')}")

    return Table(row, tuple(key.split()), {name: column(name) for name in f"{key} {others}".split()})


TABLES: dict[str, Table] = {
    "summary": _table(
        "feature, over the whole window",
        "feature",
        """kind status row_count psi psi_latest js_distance p_value missing_rate benchmark_missing_rate
        unreadable mean benchmark_mean zero_rate benchmark_zero_rate top_value_share benchmark_top_value_share
        risk_status iv benchmark_iv ks auc benchmark_auc rank_correlation monotone points_shift
        description source importance""",
        kind=Column("text", "numeric or categorical"),
    ),
    "trend": _table(
        "feature, period and segment",
        "feature period segment",
        """status row_count psi js_distance p_value missing_rate zero_rate top_value_share mean std min max
        risk_status iv ks auc rank_correlation points_shift""",
    ),
    "bins": _table(
        "feature, sample, period, segment and bin",
        "feature sample period segment bin",
        """kind label lower upper status row_count share observed bad bad_rate bad_rate_amount woe lift mean
        psi_part points""",
        kind=Column("text", "range, category, other, special or missing"),
    ),
    "daily": _table("feature and day with rows", "feature day", "status row_count missing missing_rate psi"),
    "labels": _table(
        "period and segment",
        "period segment",
        """status row_count eligible observed observed_rate bad bad_rate bad_rate_amount benchmark_bad_rate
        applications approved approval_rate benchmark_approval_rate""",
    ),
    "performance": _table(
        "period and segment, where there is a score",
        "period segment",
        """status row_count observed bad bad_rate auc auc_low auc_high gini ks benchmark_auc
        predicted_bad_rate calibration_p_value expected_bad_rate estimated_auc""",
    ),
    "calibration": _table(
        "period, segment and band of a score that is a probability",
        "period segment bin",
        "label status observed bad bad_rate predicted_bad_rate calibration_p_value",
    ),
    "alerts": _table(
        "problem, worst first",
        "rule feature",
        "severity period segment since state value benchmark_value threshold p_value message",
        feature=Column("text", "the column concerned; null if the alert is about the whole table"),
        p_value=Column("float", "the rule's test, before correction; null for a plain fact"),
    ),
    "causes": _table(
        "explanation of an alert",
        "rule feature cause",
        "detail share",
        share=Column("rate", "how much of the drift this explains, where that can be said"),
    ),
    "findings": _table(
        "paragraph of the narrative, worst first",
        "title",
        "severity text evidence author",
        severity=Column("text", "info, warning or critical"),
    ),
}
