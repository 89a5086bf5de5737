"""From all the evidence to the `alerts` and `causes` tables: one alert for each problem, worst first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any

import polars as pl

from ..acknowledgement import Acknowledgement
from ..measures import FEWEST_TO_JUDGE
from ..report import table_from_rows
from ..settings import Job
from ..statistics import discovery_cutoff
from .evidence import CLEARING_P, Candidate, Cause, Evidence, Row
from .states import continue_from, state_of
from .wording import listed

# Rules that can all be one problem with a column's values, the most telling first.
VALUE_RULES = (
    "new_segment",
    "vanished_segment",
    "stuck",
    "out_of_range",
    "new_category",
    "vanished_category",
    "drift",
)
FEATURE_RULES = ("column_absent", "column_retyped", "missing_rate", *VALUE_RULES[2:])
RISK_RULES = ("bad_rate", "calibration", "score_auc", "risk_reversed", "label_coverage")
_SAME_ONSET = timedelta(1)


@dataclass(frozen=True)
class Verdict:
    tables: dict[str, pl.DataFrame]
    metadata: dict[str, Any]


def conclude(
    evidence: Sequence[Evidence],
    tables: Mapping[str, pl.DataFrame],
    job: Job,
    previous: Sequence[Row],
    accepted: Sequence[Acknowledgement],
) -> Verdict:
    before = {(row["rule"], row["feature"]): row for row in previous}
    summary = {row["feature"]: row for row in tables["summary"].iter_rows(named=True)}
    tests = sum(each.tests for each in evidence)
    candidates = [one for each in evidence for one in each.candidates]
    for each in evidence:
        if each.judge_volume and (volume := each.judge_volume(before.get(("volume", None)))):
            candidates.append(volume)
    found = _discoveries(candidates, tests, job, before)
    alerts = _one_for_each_problem(found, before)
    _add_shared_causes(alerts, summary)
    rows = []
    for alert in alerts:
        earlier = before.pop((alert.rule, alert.feature), None)
        if earlier:
            continue_from(alert, earlier)
        rows.append(vars(alert) | {"state": state_of(alert, earlier, accepted, job.as_of)})
    cleared = []
    alive = {(alert.rule, alert.feature) for alert in found}
    for key, row in before.items():
        if not _could_be_judged(row, summary, tables["labels"]):
            carried = Candidate(
                **{field.name: row[field.name] for field in fields(Candidate) if field.name in row}
            )
            rows.append(vars(carried) | {"state": state_of(carried, row, accepted, job.as_of)})
        elif key not in alive:
            cleared.append({name: row[name] for name in ("rule", "feature", "severity", "message")})
    rows.sort(key=lambda row: _rank(row, summary.get(row["feature"])))
    causes = [
        {"rule": row["rule"], "feature": row["feature"], **vars(cause)}
        for row in rows
        for cause in row.pop("causes")
    ]
    notes = [note for each in evidence for note in each.notes]
    return Verdict(
        {"alerts": table_from_rows("alerts", rows), "causes": table_from_rows("causes", causes)},
        {"notes": notes, "cleared": cleared, "tests": tests},
    )


def _discoveries(
    candidates: list[Candidate], tests: int, job: Job, before: Mapping[Any, Row]
) -> list[Candidate]:
    p_values = [each.p_value for each in candidates if each.p_value is not None]
    cutoff = discovery_cutoff(p_values, tests, job.alerts.false_discovery_rate)
    return [
        each
        for each in candidates
        if each.p_value is None
        or each.p_value <= (CLEARING_P if (each.rule, each.feature) in before else cutoff)
    ]


def _one_for_each_problem(found: list[Candidate], before: Mapping[Any, Row]) -> list[Candidate]:
    alerts = [each for each in found if each.rule not in VALUE_RULES]
    problems: dict[str | None, list[Candidate]] = defaultdict(list)
    for rule in VALUE_RULES:
        for each in (each for each in found if each.rule == rule):
            problems[each.feature].append(each)
    fell = {
        a.feature: a for a in alerts if a.rule == "missing_rate" and (a.value or 0) < (a.benchmark_value or 0)
    }
    for feature, signs in problems.items():
        if signs[-1].rule == "drift" and _is_tail_of(signs[0], signs[-1]):
            signs.insert(0, signs.pop())
        # Gaps that someone has filled show as changed values too.
        filled = [gaps] if (gaps := fell.get(feature)) and _together(gaps, signs[0], 2) else []
        alerts = [each for each in alerts if each not in filled]
        alerts.append(_merged([*filled, *signs], [signs[0], signs[-1], *filled], before))
    return alerts


def _is_tail_of(sign: Candidate, drift: Candidate) -> bool:
    """Whether far values are only the edge of a drift that began at another time, or is wider."""
    narrower = sign.segment != "all" and drift.segment == "all"
    return sign.rule == "out_of_range" and (narrower or not _together(sign, drift, 2))


def _merged(signs: list[Candidate], telling: list[Candidate], before: Mapping[Any, Row]) -> Candidate:
    """One alert from the signs of one problem, which also says what the telling ones have to add."""
    # An open alert keeps its name for as long as it holds, so that nobody is told of it twice.
    main = next((each for each in signs if (each.rule, each.feature) in before), signs[0])
    for each in (each for each in signs if each is not main):
        if (each in telling or each.rule == "vanished_category") and not _repeats(each, main):
            main.message += f" {each.aside or each.message}"
        main.causes += [cause for cause in each.causes if cause.cause == "bins"]
    main.severity = min(each.severity for each in signs)  # "critical" sorts first
    main.nearly_critical = any(each.nearly_critical for each in signs)
    return main


def _repeats(sign: Candidate, main: Candidate) -> bool:
    """A segment column that is also a feature shows each new or vanished segment as a category too."""
    return sign.rule == main.rule.replace("segment", "category")


def _together(first: Candidate, second: Candidate, slack: int = 1) -> bool:
    if first.since is None or second.since is None:
        return first.since is second.since
    return abs(first.since - second.since) <= _SAME_ONSET * slack


def _add_shared_causes(alerts: list[Candidate], summary: Mapping[str, Row]) -> None:
    """Features that broke together, from one source or on one day."""
    on_features = [each for each in alerts if each.rule in FEATURE_RULES and each.feature in summary]
    on_features.sort(key=lambda each: (str(each.since), str(each.feature)))
    by_source: dict[str, list[Candidate]] = defaultdict(list)
    for each in on_features:
        if source := summary[str(each.feature)]["source"]:
            by_source[source].append(each)
    for source, members in by_source.items():
        for names, group in _groups(members, 2):
            for each in group:
                each.causes.append(
                    Cause("source", f"{listed(names)} changed together and share the source {source}.")
                )
    # An onset at the window's start is only where the window starts.
    for names, group in _groups([each for each in on_features if each.since and each.period != "all"], 1):
        if len(names) == 2 and len({(each.rule, each.since) for each in group}) > 1:
            continue  # two unlike faults in one week are too often a coincidence
        day = f"on {group[0].since}" if group[0].since == group[-1].since else f"around {group[0].since}"
        for each in group:
            each.causes.append(
                Cause("same_day", f"{listed(names)} changed {day}, which may point to one cause.")
            )


def _groups(alerts: list[Candidate], slack: int) -> list[tuple[list[str], list[Candidate]]]:
    """Runs of alerts on more than one feature whose onsets lie within so many days of the first."""
    runs: list[list[Candidate]] = []
    for each in alerts:
        if runs and _together(runs[-1][0], each, slack):
            runs[-1].append(each)
        else:
            runs.append([each])
    named = [(sorted({str(each.feature) for each in run}), run) for run in runs]
    return [(names, run) for names, run in named if len(names) > 1]


def _could_be_judged(alert: Row, summary: Mapping[str, Row], labels: pl.DataFrame) -> bool:
    """Too few rows, or none that can be read, never clear an alert."""
    if alert["rule"] == "no_data":
        return True
    slices = {row["segment"]: row for row in labels.filter(pl.col("period") == "all").iter_rows(named=True)}
    own = slices.get(alert["segment"], slices["all"]) if "segment" not in alert["rule"] else slices["all"]
    feature = summary.get(alert["feature"])
    if alert["rule"] in RISK_RULES:
        return bool(own["eligible" if alert["rule"] == "label_coverage" else "observed"] >= FEWEST_TO_JUDGE)
    unreadable = (
        feature and feature["status"] in ("absent", "retyped") and not alert["rule"].startswith("column")
    )
    if unreadable or (alert["segment"] != "all" and own["row_count"] < FEWEST_TO_JUDGE):
        return False
    return bool(next(iter(summary.values()))["row_count"] >= FEWEST_TO_JUDGE)


def _rank(alert: Row, feature: Row | None) -> tuple[Any, ...]:
    """By severity; the whole table before a feature; then by importance, or by IV."""
    worth = [-(feature[name] or 0) for name in ("importance", "benchmark_iv", "iv", "psi")] if feature else []
    return (
        alert["state"] == "acknowledged",
        alert["severity"],
        bool(feature),
        worth,
        alert["feature"] or "",
        alert["rule"],
    )
