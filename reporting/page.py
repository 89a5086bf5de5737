"""A report as one HTML file that loads nothing and runs only its own script."""

from base64 import b64encode
from collections import defaultdict
from datetime import date
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from ..compute import overview
from ..compute.chart import bin_charts
from ..compute.legible import counted, format_value, visible
from ..compute.report import Report
from ..compute.tables import TABLES
from . import heat
from .audit import audit, windows
from .citations import Citations
from .lines import span, sparkline
from .outcomes import ESTIMATES, outcomes

_COLUMNS = {name: column for table in TABLES.values() for name, column in table.columns.items()}
_OPTIONAL_MEASURES = ("psi_latest", "iv", "benchmark_iv", "auc", "ks", "points_shift")
_MOST_CLOSE_UPS = 100


def page(report: Report, history: pl.DataFrame | None = None) -> str:
    features = overview.ranked_features(report)
    names = features["feature"].to_list()
    psi = heat.psi_map(report, names)
    alerts = _alerts(report)
    return _template().render(
        report=report,
        title=overview.title(report),
        verdict=overview.verdict(report),
        figures=overview.figures(report),
        windows=windows(report),
        findings=report.table("findings").to_dicts(),
        citations=Citations(report),
        alerts=alerts,
        days=_days(report, alerts),
        features=features.to_dicts(),
        anchors={name: f"feature-{at}" for at, name in enumerate(names)},
        measures=[name for name in _OPTIONAL_MEASURES if features[name].null_count() < features.height],
        bins=bin_charts(report.table("bins")),
        close_ups=_close_ups(report),
        thresholds=heat.psi_thresholds(report),
        psi=psi,
        missing=heat.missing_map(report),
        usual_missing=dict(features.select("feature", "benchmark_missing_rate").iter_rows()),
        nights=None if history is None else heat.night_map(report, history),
        new_series=_series_began(report, history),
        outcomes=outcomes(report),
        audit=audit(report),
    )


def _alerts(report: Report) -> list[dict[str, Any]]:
    causes = defaultdict(list)
    for cause in report.table("causes").with_row_index().to_dicts():
        causes[cause["rule"], cause["feature"]].append(cause)
    # An alert names a calendar period only once its episode is over.
    ended = ~pl.col("period").is_in(["all", "latest"])
    alerts = report.table("alerts").with_columns(level=overview.LEVEL, ended=ended).with_row_index()
    return [alert | {"causes": causes[alert["rule"], alert["feature"]]} for alert in alerts.to_dicts()]


def _days(report: Report, alerts: list[dict[str, Any]]) -> tuple[date, date] | None:
    """The ends of the alerts' time line."""
    began = [alert["since"] for alert in alerts if alert["since"]]
    window = [date.fromisoformat(day) for day in (report.metadata.get("window") or {}).values() if day]
    return (min(began + window), max(began + window)) if began else None


def _close_ups(report: Report) -> dict[str, tuple[str, str]]:
    """By feature, the slice that its worst alert names, as the whole window hides a young or local fault."""
    alerts = report.table("alerts").drop_nulls(["feature", "period", "segment"])
    narrow = alerts.filter((pl.col("period") != "all") | (pl.col("segment") != "all"))
    first = narrow.unique("feature", keep="first", maintain_order=True).head(_MOST_CLOSE_UPS)
    bins = report.table("bins").join(first, on="feature", how="semi", maintain_order="left")
    found: dict[str, tuple[str, str]] = {}
    for (period, segment), group in first.group_by("period", "segment"):
        where = [f"{period} period" if period == "latest" else period] * (period != "all")
        where += [segment] * (segment != "all")
        charts = bin_charts(
            bins.join(group, on="feature", how="semi", maintain_order="left"), period, segment
        )
        found |= {feature: (", ".join(where), svg) for feature, svg in charts.items()}
    return found


def _series_began(report: Report, history: pl.DataFrame | None) -> date | None:
    """The first night of the current benchmark and model version, if the history holds an earlier one."""
    if (
        history is None
        or (other := history.filter(pl.col("series") != report.metadata.get("series"))).is_empty()
    ):
        return None
    since = history.filter(pl.col("as_of") > other["as_of"].max())["as_of"]
    return since[0] if len(since) else report.as_of


def _cell(value: Any, column: str) -> str:
    if value is not None and column.endswith("p_value") and value < 0.001:
        return "<0.001"
    if value is not None and column.endswith("status"):
        return str(value).replace("_", " ")
    return format_value(value, rate=_COLUMNS[column].type == "rate", digits=3)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters |= {"cell": _cell, "counted": counted, "span": span, "sparkline": sparkline}
    known: dict[str, Any] = {"columns": _COLUMNS, "estimates": ESTIMATES, "heat": heat, "overview": overview}
    for name, file in {"style": "page.css", "script": "page.js"}.items():
        text = (files(__package__) / "templates" / file).read_text(encoding="utf-8")
        known |= {name: Markup(text), f"{name}_hash": b64encode(sha256(text.encode()).digest()).decode()}
    environment.globals |= known
    return environment.get_template("page.html")
