"""Compiling questions about figures: some measures, of some features or of the book, in some slices."""

import re
from itertools import pairwise

from ...compute.tables import TABLES
from .ranking import Ranking
from .reading import Declined, NeedsComputing, Plan, Reading, Unanswerable, among, literal, select
from .relations import RELATIONS
from .slicing import find_slice
from .vocabulary import EACH
from .words import Tag

_BUNDLES = {
    "performance": ["auc", "gini", "ks", "auc_low", "auc_high", "bad_rate", "expected_bad_rate"],
    "auc_interval": ["auc", "auc_low", "auc_high"],
    "calibration": ["bad_rate", "predicted_bad_rate", "calibration_p_value"],
}


def measures(reading: Reading) -> Plan:
    asked = _asked(reading)
    names = list(dict.fromkeys(name for measure in asked for name in _BUNDLES.get(measure, [measure])))
    table, features = _table(reading, names)
    _check_senses(reading, names, features)
    segments, splits = reading.segments()
    many_features = table == "trend" and len(features) != 1 and (names != ["row_count"] or bool(features))
    ordered = reading.has("order", "sorted", "comparison")
    grains = reading.take_tags("grain", "when")
    if segments and not ordered and _also_overall(reading):
        segments = ["all", *segments]
    by_monitor = len(reading.monitors) > 1 and not reading.has("count")
    by_monitor = by_monitor and bool(reading.take("subject", value="monitor"))
    side_by_side = many_features or len(segments) > 1 or by_monitor
    holds_now = _asks_if_it_holds(reading) and not (grains or side_by_side)
    over_time = bool(reading.take("history")) or (ordered and not (side_by_side or holds_now))
    # A PSI has no benchmark value to have moved from, so "has it risen?" is about its history.
    moving = reading.has("time", "nights") or (
        names == ["psi"] and reading.has("measure", "direction") and not segments
    )
    over_time |= reading.has("change", "direction") and moving and not many_features
    part = find_slice(reading, table, names, bool(segments), grains, over_time)
    vague = names == ["psi"] and not (ordered or part.runs or reading.has("measure", "window"))
    if segments and vague and "period = 'all'" in part.where:
        # A young fault is lost in the whole window, and "no drift here" must not be said of it.
        part.where[part.where.index("period = 'all'")] = "period IN ('all', 'latest')"
        part.time, part.phrase = "period", f"in the latest period and {part.phrase}"
    held = RELATIONS[part.relation].own
    if absent := [name for name in names if name not in held]:
        raise NeedsComputing(f"The reports do not hold {absent[0]} {part.phrase}.")

    free = {
        "feature": many_features,
        "segment": len(segments) > 1,
        "monitor": by_monitor,
        part.time: part.runs,
    }
    if ordered and many_features and part.runs and not grains and not reading.has("history", "ever"):
        raise NeedsComputing(f"The reports hold no single {names[0]} for those days together. Ask by day.")
    where = [*part.where, *reading.where(features)]
    where += [among("segment", segments or ["all"])] if "segment" in held else []
    keys = [*reading.heading, *["feature"] * (many_features or bool(features)), *filter(None, [part.time])]
    keys += ["segment"] * bool(segments)
    of = ", ".join(features) or (
        "each feature" if many_features else "the score" if table == "performance" else "all rows"
    )
    within = " by segment" if splits else f" in {', '.join(segments)}" if segments else ""
    source = part.relation
    if part.pooled:
        totals = ["sum(missing) / sum(row_count) AS missing_rate", "sum(missing) AS missing"] * (
            names != ["row_count"]
        )
        pooled = select(
            [*reading.heading, "feature", *totals, "sum(row_count) AS row_count"],
            source,
            where,
            "GROUP BY ALL",
        )
        source, where, held = (
            f"({pooled})",
            [],
            {name: held[name] for name in (*names, "missing", "row_count")},
        )
    recent: list[str] = []
    now = reading.has("newest") or reading.is_about_now or holds_now
    if now and "feature" in keys and part.is_newest_window and not part.time:
        source, recent = _with_latest(source, [name for name in names if f"{name}_latest" not in held])
    latest = reading.is_about_now and all(f"{name}_latest" in (*held, *recent) for name in names)
    ranking, names, change = _ranking(reading, asked, names, set(held), free, [*grains, *splits], latest)
    if holds_now and not part.runs:
        ranking = Ranking()  # the figure itself says yes or no, where a filter would leave no row
    where += ranking.conditions
    title = f"{' and '.join(asked).replace('_', ' ')} of {of}{within} {part.phrase}{ranking.phrase}"
    # The missing values are counted beside a day's rate.
    counts_missing = names == ["missing_rate"] and bool(features) and (part.pooled or part.time == "day")
    counts_missing &= not (ranking.conditions or grains)
    if names != ["row_count"] and "bad" not in names and reading.has("count") and not counts_missing:
        return _counted(reading, source, where, free, ranking, title)
    reading.take("count")
    if table == "trend" and names == ["row_count"] and "feature" not in keys:
        source, where = (
            f"({select([f'DISTINCT {(keys + names)[0]}', *(keys + names)[1:]], source, where)})",
            [],
        )
        held = {}
    beside = [f"benchmark_{name}" for name in names] + ["psi_latest"] * ("psi" in names)
    beside += ["risk_status" if {"iv", "ks", "auc"} & set(names) and "risk_status" in held else "status"]
    beside += ["missing", "row_count"] * ("missing_rate" in names and (part.pooled or part.time == "day"))
    beside = [*recent, *(name for name in beside if name in held)]
    columns = [
        *keys,
        *names,
        *[f"{change} AS change"] * bool(change),
        *beside,
    ]
    if ranking.key:
        order = ranking.clauses(keys, _each(reading, free, part.time))
    elif part.runs and any(t.text == "first" for t in reading.tags):
        if not ranking.conditions or many_features or len(segments) > 1:
            raise reading.unclear("start")
        reading.take("start")
        order, title = f"ORDER BY {part.time}\nLIMIT 1", f"{title}, the first"
    else:
        by_size = [f"{names[0]} DESC"] * (not part.runs and (many_features or bool(splits)))
        order = f"ORDER BY {', '.join(by_size + keys)}" if keys else ""
    return Plan(select(columns, source, where, order), title)


def _asks_if_it_holds(reading: Reading) -> bool:
    """Whether the question is like "is the Gini above 0.4?", which is not about the times when it was."""
    return reading.tags[0].text == "is" and reading.has("comparison") and not reading.has("order", "sorted")


def _also_overall(reading: Reading) -> bool:
    """Whether all rows are wanted beside the segments: "the AUC overall and by channel"."""
    return reading.has("and", "compare") and any(
        re.search("overall|whole (portfolio|book|population)", tag.text) for tag in reading.tags
    )


def _with_latest(source: str, names: list[str]) -> tuple[str, list[str]]:
    """The latest period's figures beside the whole window's, which hide what is so "right now"."""
    names = [name for name in names if name in ("psi", "missing_rate", "zero_rate", "mean", "std")]
    if not names:
        return source, []
    keys = ["report_id", "feature", *["segment"] * (source == "latest_trend")]
    where = ["period = 'latest'", *["segment = 'all'"] * ("segment" not in keys)]
    latest = select([*keys, *(f"{name} AS {name}_latest" for name in names)], "latest_trend", where)
    return f"{source} LEFT JOIN ({latest}) USING ({', '.join(keys)})", [f"{name}_latest" for name in names]


def _check_senses(reading: Reading, names: list[str], features: list[str]) -> None:
    """Decline where a measure's word is probably used in another sense."""
    words = " ".join(tag.text for tag in reading.tags)
    if "row_count" in names and (
        (features and reading.has("comparison")) or re.search("declined|dropped", words)
    ):
        raise reading.unclear("comparison", "direction")  # "rows with age above 30", "declined applications"
    if "missing_rate" in names and not (features or reading.has("subject") or "rate" in words):
        raise reading.unclear("measure")  # "which days are missing?"


def _asked(reading: Reading) -> list[str]:
    asked = reading.take("measure")
    words = [tag for tag in reading.tags if tag.kind != "filler"]
    for first, second in pairwise(words):
        statistic = first.kind == "measure" and first.value in ("mean", "min", "max", "std")
        if statistic and second.kind in ("measure", "drift") and first.value in ("min", "max"):
            asked.remove(first.value)  # "the maximum PSI"
            first.kind, first.value, first.used = "order", "high" if first.value == "max" else "low", False
    if {"mean", "std"} & set(asked) and (set(asked) - {"mean", "std", "min", "max"}):
        between = [tag.kind for tag in reading.tags if tag.kind in ("measure", "and", "feature")]
        if ["measure", "measure"] in [
            between[at : at + 2] for at in range(len(between))
        ] or "feature" not in between:
            raise Unanswerable(
                "An average of PSIs or rates across slices means nothing: ask for the whole window."
            )
    if asked == ["gini"] and reading.has("change", "direction", "benchmark"):
        asked = ["auc", "gini"]  # the reports keep the benchmark's AUC, which says the same
    if reading.take("predictive"):
        asked = asked or ["iv"]
    if not asked and reading.has("drift", "stable", "change", "history", "distribution"):
        asked = ["psi"]
        if reading.has("score") and not reading.has("drift", "stable", "distribution"):
            raise reading.unclear("score", "change", "history")
    said = {tag.text for tag in reading.tags}
    if not asked and ("worst offenders" in said or ("worst" in said and reading.has("subject"))):
        asked = ["psi"]
    for first, second in pairwise(words):
        extreme = {"highest": "max", "largest": "max", "lowest": "min", "smallest": "min"}.get(first.text)
        if (
            not asked
            and extreme
            and second.kind == "feature"
            and not reading.has("subject", "dimension", "segments", "grain", "when")
        ):
            asked, first.kind = [extreme], "filler"  # "the highest income"
    graded = set(reading.peek("order")) <= {"best", "worst"}  # "the worst channel for the model"
    if not asked and reading.has("score") and graded and not reading.has("feature", "subject", "comparison"):
        asked = ["performance"]
    if not asked:
        raise Declined(
            "Say which measure is meant, such as the PSI, the missing rate or the mean.", ["measure"]
        )
    if "psi" in asked:
        reading.take("drift", "distribution")
        reading.take("stable" if reading.has("order") else "")
    return asked


def _table(reading: Reading, names: list[str]) -> tuple[str, list[str]]:
    scores = {monitor.setting("columns", "score") for monitor in reading.monitors}
    named = {name for each in reading.peek("feature") for name in each}
    of_features = named - scores or reading.has("subject", value="feature") or reading.excluded
    if not of_features and names != ["row_count"]:
        for table in ("labels", "performance"):
            if set(names) <= TABLES[table].columns.keys():
                if table == "performance" and not any(scores):
                    raise Unanswerable("The monitor has no score. Name a feature, or set columns.score.")
                reading.take("score", "feature")
                return table, []
    if unheld := [name for name in names if name not in TABLES["trend"].columns | TABLES["summary"].columns]:
        raise Declined(f"The reports hold no {unheld[0]} for that.", unheld)
    features = reading.features()
    if not features and not of_features and {"mean", "std", "min", "max"} & set(names):
        raise Declined(f"Say which feature's {names[0]} is meant.", names)
    return "trend", features


def _ranking(
    reading: Reading,
    asked: list[str],
    names: list[str],
    held: set[str],
    free: dict[str, bool],
    nouns: list[Tag],
    latest: bool,
) -> tuple[Ranking, list[str], str]:
    """The order and filters, the measures to show, and the SQL of any change from the benchmark."""
    measure, runs = names[0], any(free.get(name) for name in ("day", "period", "as_of"))
    moved = reading.has("change", "direction")
    compared = reading.take("compare", "change")
    change = ""
    if measure in ("psi", "js_distance"):
        reading.take("benchmark")  # what they are measured against anyway
    elif reading.take("benchmark") or (moved and not runs):
        if f"benchmark_{measure}" not in held:
            raise reading.unclear("benchmark", "change", "direction")
        if moved:
            change = f"{measure} - benchmark_{measure}"
        elif not compared and not reading.has("and", "newest"):
            names = [f"benchmark_{name}" for name in names if f"benchmark_{name}" in held]
            if reading.has("order", "sorted", "comparison") or len(names) < len(asked):
                raise reading.unclear("benchmark")
    if moved and runs:
        if reading.has("order", "sorted", "comparison"):
            raise reading.unclear("change", "direction", "order", "comparison")
        reading.take("direction" if not free["feature"] else "")
    nouns = [
        tag for tag in [*nouns, *(t for t in reading.tags if t.kind == "subject")] if tag.before not in EACH
    ]
    single = (bool(nouns) and not any(tag.plural for tag in nouns)) or (not nouns and reading.has("measure"))
    ranked = names[:1] if asked[0] in _BUNDLES and len(asked) == 1 else names
    if asked == ["calibration"] and reading.has("order", "sorted", "comparison"):
        raise reading.unclear("order", "sorted", "comparison")
    ranking = Ranking.of(
        reading,
        ranked,
        single=single,
        change=change,
        filters=free["feature"] or free["segment"],
        latest=latest and not change,
    )
    said = " ".join(tag.text for tag in reading.tags)
    if ranking.key and not any(free.values()):
        raise reading.unclear("order", "sorted")
    if not (ranking.key or ranking.conditions) and free["feature"] and not reading.has("feature"):
        if reading.has("drift") and not reading.has("measure", "history"):
            bar = reading.psi_warning
            ranking.conditions, ranking.phrase = [f"psi >= {literal(bar)}"], f", where psi >= {bar:g}"
        elif asked == ["missing_rate"] and re.search(
            r"(have|has|with|are) (any )?\w+( values| data)?( (right )?now)?$", said
        ):
            ranking.conditions, ranking.phrase = (
                [f"missing_rate{ranking.suffix} > 0"],
                ", where any is missing",
            )
    return ranking, names, change


def _each(reading: Reading, free: dict[str, bool], time: str) -> list[str]:
    """The columns of "the worst feature in each channel": a ranking starts anew for each of their values."""
    columns = {"subject": "", "dimension": "segment", "segments": "segment", "grain": time}
    each = [
        tag.value if tag.kind == "subject" else columns[tag.kind]
        for tag in reading.tags
        if tag.kind in columns and tag.before in EACH
    ]
    if {name for name, is_free in free.items() if is_free} - set(each):
        return each
    if any(tag.before != "by" for tag in reading.tags if tag.kind in columns) and not reading.has("sorted"):
        raise reading.unclear("order", *columns)
    return []


def _counted(
    reading: Reading, source: str, where: list[str], free: dict[str, bool], ranking: Ranking, title: str
) -> Plan:
    counted = [name for name, is_free in free.items() if is_free]
    at = next(at for at, tag in enumerate(reading.tags) if tag.kind == "count")
    noun = next((tag.kind for tag in reading.tags[at + 1 :] if tag.kind != "filler"), "")
    if (
        len(counted) != 1
        or ranking.key
        or not ranking.conditions
        or noun not in ("subject", "grain", "dimension", "segments")
    ):
        raise reading.unclear("count")
    reading.take("count")
    name = "nights" if counted == ["as_of"] else f"{counted[0]}s"
    return Plan(select([f"count(*) AS {name}"], source, where), f"the number of {name}, for {title}")
