"""Compiling questions about whole reports: their list, findings and bins, and what changed between two."""

from datetime import date, timedelta
from typing import Any

from ...compute.tables import TABLES
from .about_alerts import alert_filters
from .calendar import When, period_label
from .ranking import Ranking
from .reading import Declined, NeedsComputing, Plan, Reading, Unanswerable, among, select

_BIN_OUTCOMES = ("bad_rate", "woe", "lift", "bad")
# All that a request for a plain list may say. "Which features stand out?" asks for only some of them.
_LISTING = """a all an any are available being can could data dataset do does exist for give has have how i
in is list me monitored name of our please show tell the there tracked us we what which you"""


def reports(reading: Reading) -> Plan:
    reading.take("status", "when", "window")
    by_monitor = reading.take("subject", value="monitor")
    every = reading.take("history") + reading.take("grain", value="night")
    every += [
        tag for tag in reading.tags if tag.kind == "report" and tag.plural and not reading.has("newest")
    ]
    chosen, statuses = reading.reports(), reading.take("severity")
    if statuses and not every and not by_monitor and not chosen.several:
        statuses = []  # "is the status critical?" is answered by the status
    if (every or chosen.several) and any(
        tag.kind == "status" and tag.text != "status" for tag in reading.tags
    ):
        statuses.append("ok")
    where = list(chosen.conditions or ["NOT superseded" if every else "recency = 1"]) + reading.where()
    where += [among("status", statuses)] if statuses else []
    title = f"{' or '.join(statuses)} reports".strip()
    title = (
        title
        if every and not chosen.conditions
        else f"the status{''.join(f' {each}' for each in statuses)} {chosen.phrase}"
    )
    if reading.take("count"):
        counted = "count(DISTINCT monitor) AS monitors" if by_monitor else "count(*) AS reports"
        return Plan(
            select([counted], "reports", where), f"the number of {'monitors' if by_monitor else title}"
        )
    columns = ["monitor", "as_of", "status", "critical", "warning", "acknowledged", "report_id"]
    return Plan(select(columns, "reports", where, "ORDER BY as_of DESC, monitor"), title, "There are none.")


def findings(reading: Reading) -> Plan:
    reading.take("findings")
    chosen = reading.one_report()
    columns, where = (
        [*reading.heading, "severity", "title", "text", "author"],
        [*chosen.conditions, *reading.where()],
    )
    return Plan(select(columns, chosen.table("findings"), where), f"the findings {chosen.phrase}")


def contents(reading: Reading) -> Plan:
    """Which features or segments there are."""
    chosen = reading.one_report(dates=reading.has("report"))
    where = [*chosen.conditions, *reading.where()]
    if extra := [t.text for t in reading.tags if t.kind == "filler" and t.text not in _LISTING.split()]:
        raise Declined("I cannot tell what is asked.", extra)
    if reading.take("subject", value="feature"):
        noun, table, columns = "features", "summary", ["feature", "kind", "description", "source"]
    elif reading.has("dimension") or any(tag.text.startswith("segment") for tag in reading.tags):
        noun, table, columns = "segments", "labels", ["segment"]
        where += ["period = 'all'", among("segment", reading.segments()[0])]
    else:
        raise Declined(
            "I cannot tell what is asked.", [tag.text for tag in reading.tags if tag.kind != "filler"]
        )
    if reading.take("count"):
        counted = select(
            [*reading.heading, f"count(*) AS {noun}"], chosen.table(table), where, "GROUP BY ALL"
        )
        return Plan(counted, f"the number of {noun} {chosen.phrase}")
    return Plan(
        select([*reading.heading, *columns], chosen.table(table), where), f"the {noun} {chosen.phrase}"
    )


def bins(reading: Reading) -> Plan:
    """A feature's bins, the current share beside the benchmark's."""
    one_bin = any(not tag.plural for tag in reading.take_tags("bins", "split"))
    reading.take("distribution", "compare", "window")
    if reading.has("comparison") and not reading.has("percent"):  # "age above 30" is no bin's edge
        raise reading.unclear("comparison")
    categories, features, asked = reading.take("category"), reading.features(), reading.take("measure")
    owners = list(dict.fromkeys([*reading.take("split"), *(name for name, _ in categories)]))
    if owners and set(asked) - {*_BIN_OUTCOMES, "share", "row_count"}:
        raise NeedsComputing(f"The reports do not split {asked[0]} by {owners[0]}.")
    if owners and features not in ([], owners):
        raise NeedsComputing(f"The reports do not split {features[0]} by {owners[0]}.")
    if len(features := features or owners) != 1:
        raise Declined("Name one feature whose bins are meant.", ["bins"])
    moved = reading.take("drift", "change", "why", "contribute") or "psi" in asked
    if set(asked) - {*_BIN_OUTCOMES, "share", "row_count", "psi"} or (moved and categories and not asked):
        raise reading.unclear("measure", "bins", "category")
    asked = [name for name in asked if name != "psi"]
    if {"row_count", "bad"} & set(asked):
        reading.take("count")
    outcomes = set(asked) & set(_BIN_OUTCOMES)
    if moved and outcomes:
        raise reading.unclear("measure", "drift", "change")
    chosen, segments = reading.one_report(dates=reading.has("report")), reading.segments()[0]
    table, period = chosen.table("bins"), "all"
    if unit := reading.one("latest period"):
        period = "latest"
        if unit not in ("period", reading.grain()):
            raise reading.unclear("latest period")
    elif not reading.has("report") and (when := reading.one("time")):
        if when.kind != reading.grain() or segments:
            raise NeedsComputing(f"The reports hold no bins for just the days {when}.")
        table, period = table if outcomes else "bins_history", period_label(when.first, when.kind)
    where = [*chosen.conditions, *reading.where(features), among("segment", segments or ["all"])]
    where += [among("label", [label for _, label in categories])] if categories else []
    shown = list(dict.fromkeys([*asked, "share", "row_count"]))
    of_benchmark = reading.take("benchmark") and not (moved or reading.has("compare"))
    keys = [*reading.heading, "feature", *["segment"] * bool(segments), "bin", "label"]
    benchmark = [*where, "sample = 'benchmark'"]
    if of_benchmark and period == "all":
        source, conditions, columns = chosen.table("bins"), benchmark, [*keys, *shown]
    else:
        own = [*keys, *shown, "psi_part"]
        now = select(own, table, [*where, "sample = 'current'", among("period", [period])])
        then = select(
            [*keys, *(f"{name} AS benchmark_{name}" for name in shown[:1])], chosen.table("bins"), benchmark
        )
        source, conditions = f"({now})\nLEFT JOIN ({then}) USING ({', '.join(keys)})", []
        columns = [*keys, shown[0], f"benchmark_{shown[0]}", *own]
    measure = "psi_part" if moved and not asked else shown[0]
    ranking = Ranking.of(reading, [measure], single=one_bin)
    order = (
        ranking.clauses(["bin"])
        if ranking.key
        else f"ORDER BY {'psi_part DESC' if moved else ', '.join(keys)}"
    )
    sample = "benchmark" if of_benchmark and period == "all" else f"period {period}"
    title = f"the bins of {features[0]} ({sample}){ranking.phrase} {chosen.phrase}"
    return Plan(select(columns, source, conditions + ranking.conditions, order), title)


def is_comparison(reading: Reading) -> bool:
    """Whether two reports are set side by side, as opposed to days within one."""
    has, times = reading.has, reading.peek("time")
    versus = ("vs", "against", "than")
    if has("cleared") or any(tag.kind == "previous" and tag.text.startswith(versus) for tag in reading.tags):
        return True
    since = any(when.ends for when in times) or has("since")
    since |= any(tag.kind == "previous" and tag.text.startswith("since") for tag in reading.tags)
    if not (has("change", "compare", "direction") or (since and has("state"))):
        return False
    if has("previous", "report id") or has("nights", value=2) or (has("report") and times):
        return True
    if len(times) == 1 and any(
        not word.text.startswith("compar") or when.before in ("to", "with")
        for word, when in reading.follows("compare", "time")
    ):
        return True  # "age's PSI vs last week": the other side is now
    if len(times) == 2 and any(when.kind == "day" and when.first == reading.as_of for when in times):
        return True  # today's figures are those of its report
    of_score = {*reading.peek("measure")} & {"auc", "gini", "performance"} and not has(
        "feature", "grain", "history"
    )
    ends = [end for when in times for end in when.ends or (when,)]
    if of_score and times and all(end.kind == "day" for end in ends):
        return True
    if of_score and since and [(end.kind, end.relative) for end in ends] == [("week", True)]:
        return True  # last week's own outcomes are seldom ripe
    if (
        len(times) == 2
        and all(when.kind == "day" for when in times)
        and not has("feature", "measure", "score")
    ):
        return True
    if has("onset", "start", "when", "benchmark", "history", "grain", "segment", "dimension", "segments"):
        return False
    if any(
        when.relative and (when.ends or (when,))[0].first == reading.as_of - timedelta(1) for when in times
    ):
        return len(times) == 1 and (since or has("compare") or not has("feature", "measure"))
    if has("feature", "score"):
        return False
    if has("measure"):
        return since and (has("subject") or reading.peek("measure") == ["psi"])
    if has("order") and len(times) == 1 and times[0].kind in ("week", "month", "quarter"):
        return bool(times[0].relative)  # "what moved most in August?" is that period's drift
    return bool(times) or not has("order", "subject", "drift", "distribution", "latest period", "nights")


def changes(reading: Reading) -> Plan:
    reading.take("change", "compare", "report", "since")
    if len(reading.peek("monitor")) > 1 and not reading.has("time", "previous", "nights"):
        raise reading.unclear("monitor")  # one monitor against another
    pairs = _pairs(reading)
    title = "; ".join(
        dict.fromkeys(f"from the report of {a['as_of']} to that of {b['as_of']}" for a, b in pairs)
    )
    ids = [among("report_id", [pair[side]["report_id"] for pair in pairs]) for side in (0, 1)]
    if reading.has("alert", "cleared", "severity", "state"):
        return _alert_changes(reading, ids, title)
    features, asked = reading.features(), reading.take("measure")
    measure = asked[0] if asked else "psi"
    reading.take("drift")
    measure = "auc" if measure == "performance" else measure
    of_score = measure in ("auc", "ks", "gini") and not reading.has("subject")
    of_score &= features in ([], [reading.monitors[0].setting("columns", "score")])
    if len(asked) > 1 or not (of_score or measure in TABLES["summary"].columns):
        raise reading.unclear("measure")
    if of_score:
        reading.take("score")
        keys, table, where = (
            ["monitor"],
            "performance",
            [*reading.where(), "period = 'all'", "segment = 'all'"],
        )
    else:
        keys, table, where = ["monitor", "feature"], "summary", reading.where(features)
    # A report saved from Python may have no monitor, and a null joins with nothing.
    sides, own = [], ["coalesce(monitor, '') AS monitor", *keys[1:]]
    for side, chosen in zip(("before", "after"), ids, strict=True):
        sides.append(select([*own, f"{measure} AS {measure}_{side}"], table, [chosen, *where]))
        if not asked:
            worst = [
                own[0],
                "coalesce(feature, '(whole table)') AS feature",
                f"min(severity) AS alert_{side}",
            ]
            sides.append(select(worst, "alerts", [chosen, *where], "GROUP BY ALL"))
    using = f"USING ({', '.join(keys)})"
    source = f"({sides[0]})" + "".join(f"\nFULL JOIN ({side}) {using}" for side in sides[1:])
    change = f"{measure}_after - {measure}_before"
    columns = [*reading.heading, *keys[1:], f"{measure}_before", f"{measure}_after", f"{change} AS change"]
    if not asked:
        columns += ["alert_before", "alert_after"]
    ranking = Ranking.of(
        reading, [measure], single=reading.asks_for_one, change=change, filters=not features and not of_score
    )
    alerts_first = "alert_before IS NOT DISTINCT FROM alert_after, " * (not asked)
    usual = f"ORDER BY {alerts_first}abs({change}) DESC, {', '.join(keys)}"
    conditions, order = ranking.conditions, ranking.clauses(keys) if ranking.key else usual
    return Plan(
        select(columns, source, conditions, order), f"the change in {measure}{ranking.phrase} {title}"
    )


def _alert_changes(reading: Reading, ids: list[str], title: str) -> Plan:
    wanted = {"cleared"} if reading.take("cleared") else set()
    for tag in reading.tags:
        if tag.kind == "state" and tag.value in ("new", "worse"):
            wanted.add(tag.value)
            tag.kind = "filler"
    severities = reading.take("severity")
    for tag in reading.take_tags("severity"):
        tag.kind = "filler"
    if reading.has("state"):
        raise reading.unclear("state")
    where, which = alert_filters(reading)
    columns = ["monitor", "rule", "feature", "severity", "state", "message"]
    before, after = (select(columns, "alerts", [chosen, *where]) for chosen in ids)
    source = (
        f"({before}) AS a\nFULL JOIN ({after}) AS b ON a.rule = b.rule\n"
        "AND a.monitor IS NOT DISTINCT FROM b.monitor AND a.feature IS NOT DISTINCT FROM b.feature"
    )
    change = (
        "CASE WHEN a.rule IS NULL THEN 'new' WHEN b.rule IS NULL THEN 'cleared'\n"
        "WHEN b.severity < a.severity OR b.state = 'worse' THEN 'worse'\n"
        "WHEN b.severity > a.severity THEN 'eased' END"
    )
    shown = [f"coalesce(b.{name}, a.{name}) AS {name}" for name in (*reading.heading, "feature", "rule")]
    shown += [f"{change} AS change", "a.severity AS severity_before", "b.severity AS severity_after"]
    conditions = [among("change", sorted(wanted)) if wanted else "change IS NOT NULL"]
    conditions += [among("coalesce(b.severity, a.severity)", severities)] if severities else []
    sql = select([*shown, "coalesce(b.message, a.message) AS message"], source, conditions, "ORDER BY ALL")
    kinds = " ".join([" or ".join(sorted(wanted)) or "changed", *severities])
    return Plan(sql, f"{kinds} {which} {title}", "There are none.")


def _pairs(reading: Reading) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """For each monitor, the earlier and the later report."""
    ids, times = reading.take("report id"), reading.take("time")
    previous = reading.take("previous") + reading.take("nights", value=2)
    onward = reading.has("since", "compare") or any(when.ends for when in times)
    onward |= reading.has("newest", "newest report") and reading.has("between", "and")
    onward |= reading.has("cleared") and reading.is_about_now  # "there on 3 March, and gone now"
    if not reading.follows("report", "time"):  # "changed from 3 March", but not "the report from 3 March"
        onward |= any(tag.kind in ("time", "report id") and tag.before == "from" for tag in reading.tags)
    days = [day for when in times for day in _report_dates(when, reading)]
    said = " ".join("PREVIOUS" if tag.kind == "previous" else tag.text for tag in reading.tags)
    sides = [tag.kind for tag in reading.tags if tag.kind in ("previous", "time", "report id")]
    if sides[:1] == ["previous"] and len(sides) > 1 and days != [reading.as_of]:
        raise reading.unclear("previous", "time", "report id")  # previous to the newest, or to the other?
    # "What changed in the previous report?" sets that one against its own predecessor.
    back = int("in the PREVIOUS" in said and not reading.has("compare", "newest", "newest report", "time"))
    pairs = []
    for monitor in reading.monitors:
        own = [each for each in reading.scope.reports if each["monitor"] == monitor.name]
        current = [each for each in own if not each["superseded"]]
        named = [each for each in own if each["report_id"] in ids]
        named += [each for each in current if each["as_of"] in days]
        if len(named) < len(ids) + len(set(days)):
            continue
        if len(named) == 1:
            # "Since" a report leads up to the newest; a report alone is set against the one before it.
            since = onward and not previous
            earlier = [each for each in current if own.index(each) > own.index(named[0])]
            named += current[:1] if since and named[0] is not current[0] else earlier[:1]
        newest = own if reading.scope.is_narrowed and len(own) == 2 else current[back : back + 2]
        named = sorted(named or newest, key=own.index, reverse=True)
        if len(named) == 2:
            if named[0]["series"] != named[1]["series"]:
                raise Unanswerable(
                    "The two reports have different benchmarks or model versions, and do not compare."
                )
            pairs.append((named[0], named[1]))
    if not pairs:
        dated = f" for {' and '.join(map(str, days))}" if days else ""
        raise Unanswerable(f"There are no two reports of one monitor to compare{dated}.")
    return pairs


def _report_dates(when: When, reading: Reading) -> list[date]:
    if when.unit:
        return [when.first, reading.as_of]
    ends = when.ends or (when,)
    if (
        len(ends) == 1
        and ends[0].relative
        and ends[0].kind == "week"
        and (when.ends or reading.has("compare"))
    ):
        return [ends[0].first + timedelta(reading.as_of.weekday()), reading.as_of]
    if when.relative and when.kind == "week":  # a week's last day is in the next night's report
        return [when.first, min(when.last + timedelta(1), reading.as_of)]
    if any(end.kind != "day" for end in ends):
        raise reading.unclear("time")
    return [end.first for end in ends]
