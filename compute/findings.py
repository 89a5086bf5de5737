"""The rule-based narrative: a report's alerts as a few short paragraphs, worst first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from .alerts.evidence import LASTING
from .alerts.verdict import FEATURE_RULES, RISK_RULES
from .alerts.wording import listed, percent
from .legible import counted
from .overview import not_judged
from .report import Report, table_from_rows

_MOST_PARAGRAPHS_ON_FEATURES = 6
_MOST_SPELLED_OUT = 3

_TITLES = {
    "no_data": "No data arrived",
    "data_stopped": "The data has stopped",
    "days_absent": "Days are absent",
    "late_start": "Most of the window has no data",
    "volume": "The volume has {moved}",
    "undated_rows": "Rows have no date",
    "role_missing": "{feature} has gaps",
    "new_segment": "{segment} is new",
    "vanished_segment": "{segment} has vanished",
    "approval_rate": "The approval rate has {moved}",
    "label_coverage": "Labels are missing",
    "bad_rate": "The bad rate has {moved}",
    "calibration": "{feature} no longer predicts the bad rate",
    "score_auc": "{feature} ranks risk less well",
    "risk_reversed": "The risk order of {feature} is reversed",
    "column_absent": "{feature} is absent",
    "column_retyped": "{feature} is no longer a number",
    "missing_rate": "The missing rate of {feature} has {moved}",
    "stuck": "{feature} is stuck on one value",
    "out_of_range": "{feature} has values far out of range",
    "new_category": "{feature} has a new category",
    "vanished_category": "{feature} has lost a category",
    "drift": "{feature} has drifted",
}


@dataclass
class _Alert:
    at: int
    row: dict[str, Any]
    causes: dict[str, tuple[int, str]] = field(default_factory=dict)  # position and detail, by cause

    @property
    def name(self) -> str:
        return str(self.row["feature"] or self.row["rule"].replace("_", " "))

    @property
    def title(self) -> str:
        moved = "risen" if (self.row["value"] or 0) > (self.row["benchmark_value"] or 0) else "fallen"
        title = _TITLES[self.row["rule"]].format(**self.row, moved=moved)
        if self.is_over:
            title = title.replace(" is ", " was ").replace("has risen", "rose").replace("has fallen", "fell")
            title = title.replace("has drifted", "drifted").replace(" has ", " had ") + " for a time"
        return f"{title} in {self.row['segment']}" if "segment" in self.causes else title

    @property
    def gist(self) -> str:
        row = self.row
        if row["rule"] == "drift":
            return f"PSI {row['value']:.2f}"
        if row["rule"] == "missing_rate":
            return f"missing {percent(row['value'])}, from {percent(row['benchmark_value'])}"
        return str(row["rule"].replace("_", " ")) if row["feature"] else ""

    @property
    def is_over(self) -> bool:
        return self.row["period"] not in LASTING

    @property
    def is_outage(self) -> bool:
        """Whether the feature no longer says anything."""
        empty = self.row["rule"] == "missing_rate" and self.row["value"] == 1
        return not self.is_over and (
            empty or self.row["rule"] in ("column_absent", "column_retyped", "stuck")
        )


def _in_brief(alerts: list[_Alert]) -> str:
    """Alerts by name, with a gist that several share said once."""
    names: dict[str, list[str]] = defaultdict(list)
    for alert in alerts:
        names[alert.gist].append(alert.name)
    briefs = [
        listed(each, 8) + (f" ({'each ' * (len(each) > 1)}{gist})" if gist else "")
        for gist, each in names.items()
    ]
    shown, left = briefs[:8], sum(len(each) for each in list(names.values())[8:])
    return "; ".join(shown) + (f"; and {left} more" if left else "")


def write_findings(report: Report) -> pl.DataFrame:
    alerts = [_Alert(at, row) for at, row in enumerate(report.tables["alerts"].iter_rows(named=True))]
    by_key = {(alert.row["rule"], alert.row["feature"]): alert for alert in alerts}
    for at, cause in enumerate(report.tables["causes"].iter_rows(named=True)):
        by_key[cause["rule"], cause["feature"]].causes[cause["cause"]] = at, cause["detail"]
    active = [alert for alert in alerts if alert.row["state"] != "acknowledged"]
    paragraphs = [_paragraph(topic, group, report) for topic, group in _topics(active)] or [
        _all_clear(report)
    ]
    paragraphs += _asides(report, [alert for alert in alerts if alert.row["state"] == "acknowledged"])
    return table_from_rows("findings", [paragraph | {"author": "rules"} for paragraph in paragraphs])


def _topic(alert: _Alert) -> tuple[str, Any]:
    """Alerts with one topic share a paragraph."""
    row, causes = alert.row, alert.causes
    if row["rule"] in RISK_RULES[:-1]:
        return "risk", None
    if row["rule"] not in FEATURE_RULES:
        return (
            ("table", row["rule"])
            if row["feature"] or row["rule"] in ("approval_rate", "label_coverage")
            else ("table", None)
        )
    if "source" in causes:
        return "source", causes["source"][1]
    if "mix" in causes:
        return "mix", None
    if "segment" in causes:
        return "segment", row["segment"]
    return ("same_day", causes["same_day"][1]) if "same_day" in causes else ("feature", row["feature"])


def _topics(alerts: list[_Alert]) -> list[tuple[str, list[_Alert]]]:
    groups: dict[tuple[str, Any], list[_Alert]] = defaultdict(list)
    for alert in alerts:
        groups[_topic(alert)].append(alert)
    on_features = [key for key in groups if key[0] not in ("risk", "table")]
    if len(on_features) > _MOST_PARAGRAPHS_ON_FEATURES:
        on_features.sort(key=lambda key: _worth(groups[key]))
        rest = [alert for key in on_features[_MOST_PARAGRAPHS_ON_FEATURES - 1 :] for alert in groups.pop(key)]
        groups["rest", None] = sorted(rest, key=lambda alert: alert.at)
    ordered = sorted(groups.items(), key=lambda item: (item[1][0].row["severity"], item[0][0] == "rest"))
    return [(topic, group) for (topic, _), group in ordered]


def _worth(alerts: list[_Alert]) -> tuple[str, bool, bool]:
    """Outages and shared causes deserve their own paragraph most, and what is over least."""
    plain = len(alerts) < 3 and not any(alert.is_outage for alert in alerts)
    return alerts[0].row["severity"], plain, all(alert.is_over for alert in alerts)


def _paragraph(topic: str, alerts: list[_Alert], report: Report) -> dict[str, str]:
    first, features = alerts[0], list(dict.fromkeys(alert.name for alert in alerts))
    title = first.title
    shared: list[str] = [cause for cause in ("mix", "segment") if cause in first.causes]
    shared = shared or ["bins"] * (
        first.row["rule"] == "drift" and "bins" in first.causes and len(features) == 1
    )
    spelled = alerts[:_MOST_SPELLED_OUT] if topic in ("risk", "table", "feature") else alerts[:1]
    if len(features) > 1 and topic not in ("risk", "table"):
        many = listed(features) if len(features) == 2 else counted(len(features), "feature")
        sources = dict(report.tables["summary"].select("feature", "source").iter_rows())
        title = {
            "source": f"{many} from {sources.get(first.name)} changed together",
            "mix": f"{many} moved with the mix of segments",
            "segment": f"{many} changed in {first.row['segment']}",
            "same_day": f"{many} changed {'on' if len({a.row['since'] for a in alerts}) == 1 else 'around'} "
            f"{first.row['since']}",
            "rest": f"{counted(len(features), 'more feature')} changed",
        }[topic]
    sentences = [alert.row["message"] for alert in spelled] + [first.causes[cause][1] for cause in shared]
    if others := alerts[len(spelled) :]:
        sentences.append(f"Also: {_in_brief(others)}.")
    if len(features) > 1 and topic in ("source", "same_day"):
        sentences.append("That they moved together suggests one cause, but does not prove it.")
    sentences += _history(alerts, report)
    cited = [f"alerts[{alert.at}]" for alert in alerts]
    cited += [
        f"causes[{first.causes[cause][0]}]"
        for cause in dict.fromkeys([*shared, topic])
        if cause in first.causes
    ]
    return {
        "severity": first.row["severity"],
        "title": title,
        "text": " ".join(sentences),
        "evidence": ", ".join(cited),
    }


def _history(alerts: list[_Alert], report: Report) -> list[str]:
    states = {alert.row["state"] for alert in alerts}
    if len(states) > 1:
        sentences = []
        for state, words in (("new", "New since"), ("worse", "Worse than in")):
            if names := list(dict.fromkeys(each.name for each in alerts if each.row["state"] == state)):
                sentences.append(f"{words} the last report: {listed(names)}.")
        return sentences
    if states == {"new"}:
        return ["This is new."] if report.metadata.get("previous_report_id") else []
    return [
        "This is worse than in the last report." if "worse" in states else "This was in the last report too."
    ]


def _all_clear(report: Report) -> dict[str, str]:
    summary, rows = report.tables["summary"], report.metadata["rows"]
    size = f"{counted(summary.height, 'feature')} in {counted(rows['current'], 'row')}"
    if report.tables["alerts"].height:
        return _aside("Only acknowledged alerts", f"{size} raised no other alert.")
    if doubt := not_judged(report):
        return _aside(doubt[0], f"{doubt[1]} It covers {size}.")
    text = f"{size} were compared with {counted(rows['benchmark'], 'benchmark row')}, and no alert is open."
    if (at := summary["psi"].arg_max()) is None:
        return _aside("Nothing needs attention", text)
    text += f" The largest PSI is {summary['psi'][at]:.3f}, for {summary['feature'][at]}."
    return _aside("Nothing needs attention", text, [f"summary[{at}]"])


def _asides(report: Report, acknowledged: list[_Alert]) -> list[dict[str, str]]:
    found = []
    for key, title, text in [
        ("cleared", "Cleared since the last report", "No longer raised"),
        (
            "rebaselined",
            "A new series starts",
            "The benchmark or the model version changed, so these ended unresolved",
        ),
    ]:
        if ended := report.metadata.get(key):
            names = [
                " of ".join(filter(None, [each["rule"].replace("_", " "), each["feature"]])) for each in ended
            ]
            found.append(_aside(title, f"{text}: {listed(names, 8)}."))
    if acknowledged:
        text = f"Accepted for now, and no worse: {_in_brief(acknowledged)}."
        found.append(_aside("Acknowledged", text, [f"alerts[{alert.at}]" for alert in acknowledged]))
    if notes := report.metadata.get("notes"):
        more = [f"The report's metadata has {len(notes) - 4} more."] if len(notes) > 4 else []
        found.append(_aside("Worth knowing", " ".join([*notes[:4], *more])))
    return found


def _aside(title: str, text: str, evidence: Sequence[str] = ()) -> dict[str, str]:
    return {"severity": "info", "title": title, "text": text, "evidence": ", ".join(evidence)}
