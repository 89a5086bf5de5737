"""Compiling questions about alerts across nights: how many in a row, and which have cleared."""

from .about_alerts import alert_filters
from .reading import Declined, Plan, Reading, select
from .senses import asks_about_all
from .vocabulary import DRIFT_RULES, NOW


def is_streak(reading: Reading) -> bool:
    throughout = any(
        tag.kind in ("nights", "time")
        and "for" in (tag.before, earlier.before)
        and tag.text[:4] in ("last", "past")
        for earlier, tag in zip(reading.tags, reading.tags[1:], strict=False)
    )
    of_features = reading.has("subject", value="feature") or any(tag.text == "been" for tag in reading.tags)
    return reading.has("running") or (throughout and of_features and reading.has("severity", "alert"))


def streaks(reading: Reading) -> Plan:
    reading.take("running", "raised")
    by_report = reading.take("report")
    units = reading.take("grain", value="night") + reading.take("grain", value="day") + by_report
    last = reading.one("nights")
    for tag in reading.tags:
        if tag.kind == "time" and tag.value.unit == "day":
            tag.used, last = True, (tag.value.last - tag.value.first).days + 1
    least = last or (units and reading.limit())
    if least and not last:
        least += bool(reading.take("comparison", value=">"))
        reading.take("comparison", value=">=")
    elif units and reading.take("count") and reading.has("feature"):
        least = 1
    if not least or not reading.has("alert", "severity", "drift", "rule"):
        raise Declined("Say which alerts, and for how many nights.", ["running"])
    where, which = alert_filters(reading, drift=DRIFT_RULES)
    if not reading.has("alert") or reading.has("subject"):
        where.append("feature IS NOT NULL")
    keys = ["monitor", "feature", *["rule"] * ("feature IS NOT NULL" not in where)]
    within = f"recency <= {last}" if last else "recency IS NOT NULL"
    # A night without a report breaks a run of nights, but not a run of reports.
    step = "-recency" if by_report or last else "(as_of - DATE '1970-01-01')"
    numbered = select(
        [
            *keys,
            "as_of",
            "recency",
            f"{step} - row_number() OVER (PARTITION BY {', '.join(keys)} ORDER BY as_of) AS run",
        ],
        f"({select([f'DISTINCT {keys[0]}', *keys[1:], 'as_of', 'recency'], 'alerts', [within, *where])})",
    )
    columns = [*reading.heading, *keys[1:], "count(*) AS nights", "min(as_of) AS first_night"]
    now = " AND min(recency) = 1" if reading.has("newest") else ""
    sql = select(
        [*columns, "max(as_of) AS last_night", "min(recency) = 1 AS still_open"],
        f"({numbered})",
        (),
        f"GROUP BY {', '.join(keys)}, run HAVING count(*) >= {least}{now}",
        "ORDER BY nights DESC, feature, first_night",
    )
    span = f"in each of the last {last} reports" if last else f"on {least} or more nights in a row"
    return Plan(sql, f"{which} {span}", "There are none.")


def is_clearing(reading: Reading) -> bool:
    """Whether alerts are asked to have cleared at any time, and not between two reports."""
    sides = (
        "time",
        "previous",
        "report",
        "report id",
        "newest report",
        "nights",
        "change",
        "compare",
        "state",
    )
    tonight = any(tag.kind == "newest" and tag.text not in NOW for tag in reading.tags)
    return reading.has("cleared") and not (tonight or reading.has(*sides))


def clearings(reading: Reading) -> Plan:
    if reading.has("open") or any(tag.text == "still" for tag in reading.tags):
        raise reading.unclear("open", "newest", "cleared")
    reading.take("cleared", "ever", "when")
    where, which = alert_filters(reading, drift=DRIFT_RULES)
    last = ["min(recency) AS last_seen", "max(as_of) AS last_night", "arg_max(since, as_of) AS since"]
    seen = select(
        ["monitor", "feature", "rule", *last], "alerts", ["recency IS NOT NULL", *where], "GROUP BY ALL"
    )
    nights = select(["monitor AS of_monitor", "recency", "as_of AS cleared_on"], "reports")
    source = (
        f"({seen}) AS a\nLEFT JOIN ({nights}) AS r\n"
        "ON r.recency = a.last_seen - 1 AND monitor IS NOT DISTINCT FROM of_monitor"
    )
    columns = [
        *reading.heading,
        "feature",
        "rule",
        "last_seen > 1 AS cleared",
        "cleared_on",
        "last_night",
        "since",
    ]
    order = "ORDER BY cleared_on DESC, feature, rule"
    # To "is everything fixed?", a list of only the cleared ones would sound like yes.
    of_all = asks_about_all(reading.tags) or any(tag.text == "everything" for tag in reading.tags)
    if of_all or reading.has("feature", "score"):
        return Plan(select(columns, source, (), order), f"whether {which} have cleared", "There were none.")
    return Plan(
        select(columns, source, ["last_seen > 1"], order), f"{which} that have cleared", "There are none."
    )
