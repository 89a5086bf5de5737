"""Compiling questions about alerts: which are open, since when, and why."""

import re

from .calendar import When
from .ranking import Ranking, count_of_rows
from .reading import Plan, Reading, Reports, among, during, literal, select
from .vocabulary import DRIFT_RULES, EACH, FIRST, RULES_OF_MEASURES, VALUE_RULES

_ALERT = ["feature", "rule", "severity", "state", "since", "segment", "value", "message"]
_NEWEST = "QUALIFY since = max(since) OVER ()"
_LAST_TO_BEGIN = ("latest", "newest", "most recent")
_WIDER = " One on all rows may cover the segment: ask without it."
_LAST_SEEN = "QUALIFY recency = min(recency) OVER (PARTITION BY monitor, feature)"
_WORST_FIRST = "ORDER BY severity, feature NULLS FIRST, rule"


def alert_filters(reading: Reading, *, drift: tuple[str, ...] = VALUE_RULES) -> tuple[list[str], str]:
    """The conditions that pick out some alerts, and those alerts in words."""
    reading.take("alert", "open")
    features, severities, states = reading.features(), reading.take("severity"), reading.take("state")
    rules = [*reading.take("rule"), *(drift if reading.take("drift") else ())]
    if len(reading.peek("rule")) and reading.has("drift"):
        raise reading.unclear("rule", "drift")
    for measure in reading.take("measure"):
        if measure not in RULES_OF_MEASURES:
            raise reading.unclear("measure")
        rules += RULES_OF_MEASURES[measure]
    if "score_auc" in rules:
        reading.take("score")  # "the model's AUC"
    segments = reading.take("segment")
    if "unacknowledged" in states and len(states) > 1:
        raise reading.unclear("state")
    where = reading.where(features) + [
        "state <> 'acknowledged'" if values == ["unacknowledged"] else among(column, values)
        for column, values in (
            ("severity", severities),
            ("state", states),
            ("rule", rules),
            ("segment", segments),
        )
        if values
    ]
    topics = [tag.text for tag in reading.take_tags("rule", "measure")]
    words = [
        " or ".join(states),
        " or ".join(severities),
        "alerts",
        features and f"on {', '.join(features)}",
        reading.has("drift") and "about drift",
        topics and f"{'or' if reading.has('drift') else 'about'} {' or '.join(topics)}",
        segments and f"confined to {', '.join(segments)}",
    ]
    return where, " ".join(word for word in words if isinstance(word, str) and word)


def alerts(reading: Reading) -> Plan:
    if reading.has("open") and reading.has("ever"):
        raise reading.unclear("open", "ever")
    if reading.has("open") and any(len(when.ends) == 1 for when in reading.peek("time")):
        raise reading.unclear("open", "time")  # open all that time, or at some point in it?
    # Outside a list of alerts, "drifted" means any change in a feature's values.
    where, which = alert_filters(reading, drift=VALUE_RULES if reading.has("alert") else DRIFT_RULES)
    nightly = (
        reading.take("history") + reading.take("grain", value="night") + reading.take("grain", value="day")
    )
    reports = reading.reports()
    if (nightly or _looks_back(reading)) and not reports.conditions:
        reports = Reports(("NOT superseded",), "in all reports", True)
    if reading.has("raised") and reports.several and not reading.has("state"):
        where, which = [*where, "state = 'new'"], f"newly raised {which}"
    if reading.take("raised") and not (reports.several or reading.has("state")):
        which = f"new and continuing {which}"
    where, table, heading = [*reports.conditions, *where], reports.table("alerts"), reading.heading
    title, none = f"{which} {reports.phrase}", f"There are none.{_WIDER * reading.has('segment')}"
    aspects = reading.take("aspect")
    if aspects and (nightly or reports.several):
        raise reading.unclear("aspect")
    if aspects and reading.take("count"):
        if reading.has("subject"):
            raise reading.unclear("aspect", "subject")
        counts = select([*heading, *aspects, "count(*) AS alerts"], table, where, "GROUP BY ALL ORDER BY ALL")
        return Plan(counts, f"the number of {title}, by {' and '.join(aspects)}", none)
    if reading.follows("order", "alert") and reading.has("subject", value="monitor") and not nightly:
        if any(tag.text == "most" for tag in reading.take_tags("order", value="high")):
            reading.take("subject", value="monitor")
            most = "GROUP BY monitor QUALIFY rank() OVER (ORDER BY alerts DESC) = 1 ORDER BY monitor"
            columns = ["monitor", "count(DISTINCT (rule, feature)) AS alerts"]
            return Plan(select(columns, table, where, most), f"the monitor with the most {title}", none)
        raise reading.unclear("order", "subject")
    _take_monitors(reading)
    if reading.take("count"):
        return _count_alerts(reading, table, where, title, bool(nightly))
    if nightly:
        return Plan(
            select([*heading, "as_of", *_ALERT], table, where, "ORDER BY as_of, severity, feature"),
            title,
            none,
        )
    if reports.several:
        return Plan(_over_nights(reading, where), title, none)
    top = ""
    if reading.has("order") and not aspects and (reading.has("number") or reading.has("order", value="high")):
        return _top_alerts(reading, reports, where, title)
    if reading.take("order", value="worst"):
        top, title = "QUALIFY severity = min(severity) OVER ()", f"the most severe {title}"
    elif _asks_for_newest(reading):
        top, title = _NEWEST, f"the last to begin of {title}"
    order = _WORST_FIRST
    if aspects:
        reading.take("sorted")
        order = order.replace("BY", f"BY {', '.join(aspects)},")
    return Plan(select([*heading, *_ALERT], table, where, top, order), title, none)


def _looks_back(reading: Reading) -> bool:
    """Whether alerts that have cleared count too: "did age have any alerts?", "what alerts have we had?"."""
    if reading.has("newest", "newest report", "open", "report", "time", "state"):
        return False
    said = " ".join(tag.text for tag in reading.tags)
    past = reading.has("feature") and re.search(r"\b(did|was|were|had)\b", said)
    return bool(past or re.search(r"\bha(ve|s) (we had|there been)\b", said))


def _top_alerts(reading: Reading, reports: Reports, where: list[str], title: str) -> Plan:
    """The first alerts, in the order of the report itself."""
    by_rank = all(tag.value in ("high", "worst") and tag.text != "most" for tag in reading.take_tags("order"))
    if (
        not by_rank
        or reading.has("subject")
        or any(t.text in _LAST_TO_BEGIN for t, _ in reading.follows("newest", "alert"))
    ):
        raise reading.unclear("order", "subject", "newest")
    plural = any(tag.kind == "alert" and tag.plural for tag in reading.tags)
    top = count_of_rows(reading) or (None if plural else 1)
    worth = ("importance", "benchmark_iv", "iv", "psi")
    weights = select(["report_id", "feature", *worth], reports.table("summary"), reports.conditions)
    source = f"{reports.table('alerts')} LEFT JOIN ({weights}) USING (report_id, feature)"
    by_worth = ", ".join(f"coalesce({name}, 0) DESC" for name in worth)
    order = f"ORDER BY state = 'acknowledged', severity, feature IS NOT NULL, {by_worth}, feature, rule"
    sql = select([*reading.heading, *_ALERT], source, where, order, f"LIMIT {top}" if top else "")
    return Plan(sql, f"{title}, ranked by severity, importance and IV", "There are none.")


def _take_monitors(reading: Reading) -> None:
    """A plain list answers "which monitors?" and "in each monitor", as its rows name them."""
    if not (reading.has("count", "order", "stable") or _asks_for_newest(reading)):
        reading.take("subject", value="monitor")


def _asks_for_newest(reading: Reading) -> bool:
    """Whether one alert is meant: "the latest alerts" are all those of the newest report."""
    return any(
        newest.text in _LAST_TO_BEGIN and not alert.plural
        for newest, alert in reading.follows("newest", "alert")
    )


def _count_alerts(reading: Reading, table: str, where: list[str], title: str, nightly: bool) -> Plan:
    counted = next(
        (tag for tag in reading.tags[_after_count(reading) :] if tag.kind in ("subject", "grain")), None
    )
    if counted and counted.before in EACH:
        if counted.kind != "grain":
            return Plan(
                select(
                    [*reading.heading, "feature", "count(DISTINCT rule) AS alerts"],
                    table,
                    where,
                    "GROUP BY ALL",
                ),
                f"the number of {title}, by feature",
            )
        # From the reports, so that a night without alerts shows as 0.
        nights = [
            each for each in where if each.startswith(("NOT superseded", "recency", "as_of", "monitor"))
        ]
        source = f"reports LEFT JOIN ({select(['report_id', 'rule'], table, where)}) USING (report_id)"
        columns = [*reading.heading, "as_of", "count(rule) AS alerts"]
        return Plan(
            select(columns, source, nights, "GROUP BY ALL ORDER BY as_of"), f"the number of {title}, by night"
        )
    if counted and counted.kind == "grain":
        if reading.follows(
            "count", "alert"
        ):  # "how many alerts in all reports?": each once, or each night's?
            raise reading.unclear("count", "grain")
        key, noun = ("report_id", "reports") if counted.text.startswith("r") else ("as_of", "nights")
        return Plan(
            select([f"count(DISTINCT {key}) AS {noun}"], table, where), f"the number of {noun} with {title}"
        )
    if nightly:
        raise reading.unclear("count", "history", "grain")
    if counted:
        return Plan(
            select(["count(DISTINCT feature) AS features"], table, where),
            f"the number of features with {title}",
        )
    total = "count(DISTINCT (monitor, rule, feature)) AS alerts"
    return Plan(select([total], table, where), f"the number of {title}")


def _after_count(reading: Reading) -> int:
    return next(at for at, tag in enumerate(reading.tags) if tag.kind == "count")


def _over_nights(reading: Reading, where: list[str]) -> str:
    columns = [
        *reading.heading,
        "feature",
        "rule",
        "min(severity) AS severity",
        "min(as_of) AS first_night",
        "max(as_of) AS last_night",
        "count(*) AS nights",
        "arg_max(since, as_of) AS since",
    ]
    return select(columns, "alerts", where, "GROUP BY ALL", "ORDER BY first_night, feature, rule")


def onsets(reading: Reading) -> Plan:
    """Since when: the day on which a problem began, or else the night on which it was first reported."""
    if reading.has("change") and not reading.has("drift", "measure"):
        if (change := reading.take_tags("change")[0]).text.startswith(("diff", "delta")):
            raise reading.unclear("change", "start", "when", "onset")
        change.kind = "drift"
    if reading.has("measure"):
        reading.take("change", "drift")
        for tag in reading.take_tags("drift"):
            tag.kind = "filler"
        if reading.has("measure", value="psi") or reading.has("measure", value="missing_rate"):
            reading.take("direction", value=">")
        if {"auc", "gini", "performance"} >= set(reading.peek("measure")) and not reading.has("feature"):
            reading.take("direction", value="<")
            reading.take("direction", value="worse")
    asks_when = reading.take("onset", "when") + reading.take("grain", value="day")
    starts = [tag.text for tag in reading.take_tags("start")]
    reading.take("distribution")
    where, which = alert_filters(reading, drift=DRIFT_RULES)
    named = reading.has("feature", "score")
    first_told = "first" in starts and any(
        tag.text.startswith(("alert", "alarm", "flag")) for tag in reading.tags
    )
    if reading.take("raised") or (named and (first_told or reading.has("severity", "state"))):
        return Plan(
            _over_nights(reading, ["recency IS NOT NULL", *where]),
            f"the nights with {which}",
            "There were none.",
        )
    if reading.has("time") and not reading.has("report"):
        times: list[When] = reading.take("time")
        if asks_when or FIRST & set(starts):
            raise reading.unclear("time")
        where, which = [*where, during("since", times)], f"{which} that began {' or '.join(map(str, times))}"
    reports = reading.one_report(dates=reading.has("report"))
    columns, source, last = [*reading.heading, "feature", "since", *_ALERT], reports.table("alerts"), ""
    title = f"the onset of {which} {reports.phrase}"
    if named and not reports.conditions:
        # An alert that has cleared still had an onset, so look back to the last report that had one.
        source, where, title = "alerts", ["recency IS NOT NULL", *where], f"the onset of the newest {which}"
        columns += ["as_of", "recency = 1 AS still_open"]
        last = _LAST_SEEN
    elif _asks_for_newest(reading):
        last, title = _NEWEST, f"the last to begin of {which} {reports.phrase}"
    elif FIRST & set(starts) and not named and (not asks_when or "first" not in starts):
        last, title = "QUALIFY since = min(since) OVER ()", f"the earliest of {which} {reports.phrase}"
    segments, splits = reading.segments()
    if splits:
        bar = reading.psi_warning
        columns.append("drifted_segments")
        drifted = select(
            ["report_id", "feature", "string_agg(segment, ', ' ORDER BY psi DESC) AS drifted_segments"],
            reports.table("trend"),
            [
                *reports.conditions,
                "period = 'latest'",
                among("segment", segments),
                f"psi >= {literal(bar)}",
                "status <> 'too_few_rows'",
            ],
            "GROUP BY ALL",
        )
        source = f"{source} LEFT JOIN ({drifted}) USING (report_id, feature)"
        title += f", with the segments whose latest PSI is {bar:g} or more"
    sql = select(columns, source, [*reports.conditions, *where], last, "ORDER BY since, feature, rule")
    return Plan(sql, title, f"No report in scope has such an alert.{_WIDER * bool(segments and not splits)}")


def causes(reading: Reading) -> Plan:
    reading.take("why", "status", "raised", "onset", "when", "start", "distribution", "change")
    if reading.has("measure", value="psi") or reading.has("measure", value="missing_rate"):
        reading.take("direction", value=">")
    if not reading.has("feature", "drift", "alert", "severity", "measure", "score", "rule", "change"):
        raise reading.unclear("why")
    where, which = alert_filters(reading, drift=DRIFT_RULES)
    reports = reading.one_report(dates=reading.has("report"))
    last = ""
    if _looks_back(reading) and reading.has("feature") and not reports.conditions:
        reports, last = Reports(("recency IS NOT NULL",), "in the last report that had any"), _LAST_SEEN
    chosen = select(
        ["report_id", "as_of", *reading.heading, *_ALERT],
        reports.table("alerts"),
        [*reports.conditions, *where],
        last,
    )
    explained = select(
        ["report_id", "rule AS of_rule", "feature AS of_feature", "cause", "detail", "share"],
        reports.table("causes"),
        reports.conditions,
    )
    source = (
        f"({chosen}) AS a\nLEFT JOIN ({explained}) AS c\n"
        "ON a.report_id = c.report_id AND rule = of_rule AND feature IS NOT DISTINCT FROM of_feature"
    )
    columns = [*reading.heading, "feature", "rule", "cause", "detail", "share", "since", "message"]
    columns += ["as_of"] * bool(last)
    sql = select(columns, source, (), f"{_WORST_FIRST}, share DESC, cause")
    return Plan(
        sql, f"the causes (associations, not proof) of {which} {reports.phrase}", "There is no such alert."
    )


def asks_for_psi_too(reading: Reading) -> bool:
    """Whether the PSI is a question of its own, as in "what is age's PSI, and when did it start?"."""
    kinds = [tag.kind for tag in reading.tags if tag.kind in ("measure", "and", "onset", "when")]
    apart = bool(re.search("measure and.* (onset|when)|(onset|when) and.* measure", " ".join(kinds)))
    return apart and reading.peek("measure") == ["psi"] and reading.has("feature")


def drifting(reading: Reading) -> Plan:
    """The alerts say whether features drift: they weigh chance and recent days, as a PSI alone does not."""
    stable = reading.take("stable", "status")
    any_alert = reading.has("status") or any(
        "alert" in tag.text for tag in reading.tags if tag.kind == "stable"
    )
    about = "" if any_alert else " on its values"
    if reading.take("drift", "change") and stable and not reading.has("feature"):
        raise reading.unclear("drift", "stable", "status")
    reading.take("distribution", "benchmark", "compare", "window")
    _take_monitors(reading)
    features, reports = reading.features(), reading.one_report()
    found = select(
        [
            "report_id",
            "feature",
            "min(severity) AS severity",
            "min(since) AS since",
            "string_agg(message, ' ') AS message",
        ],
        reports.table("alerts"),
        [*reports.conditions, *[among("rule", DRIFT_RULES)] * (not any_alert)],
        "GROUP BY ALL",
    )
    source = f"{reports.table('summary')} LEFT JOIN ({found}) USING (report_id, feature)"
    where = [*reports.conditions, *reading.where(features)]
    columns = [*reading.heading, "feature", "psi", "psi_latest", "severity", "since", "status", "message"]
    if features:
        reading.take("measure")
        if not stable:  # "when was age ok?" asks for nights
            reading.take("onset", "when", "start")
        columns.insert(
            -6, "CASE WHEN severity IS NOT NULL THEN true WHEN status = 'ok' THEN false END AS drifting"
        )
        title = f"whether {', '.join(features)} has an alert{about}"
    elif stable and not any(tag.text in ("status", "health") for tag in reading.tags):
        where, title = [*where, "severity IS NULL", "status = 'ok'"], f"each feature with no alert{about}"
    elif stable:
        title = "each feature, with its alerts"
    elif reading.has("order"):
        reading.take("onset", "when", "start")
        ranking = Ranking.of(reading, ["psi"], single=reading.asks_for_one, latest=reading.is_about_now)
        sql = select(columns, source, where + ranking.conditions, ranking.clauses(["feature"]))
        return Plan(sql, f"PSI and onset {reports.phrase}{ranking.phrase}")
    else:
        where, title = [*where, "severity IS NOT NULL"], "features with an alert on their values"
    if not features and reading.take("count"):
        title = title.replace("each feature", "features")
        return Plan(
            select(["count(*) AS features"], source, where), f"the number of {title} {reports.phrase}"
        )
    return Plan(
        select(columns, source, where, "ORDER BY psi DESC, feature"),
        f"{title} {reports.phrase}",
        "There are none.",
    )
