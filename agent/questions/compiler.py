"""From a question to SQL with no model: tag the words, choose what is asked, and account for every tag."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from itertools import pairwise

from ...compute.errors import suggest
from . import about_alerts, about_nights, about_reports
from .about_measures import measures
from .grammar import check_grammar
from .reading import Declined, NeedsComputing, Plan, Reading, Unanswerable
from .scope import Monitor, Scope
from .senses import in_context
from .spelling import mend
from .words import Names, Tag, split, tag


def compile_question(question: str, scope: Scope) -> Plan:
    """The SQL of a question that is understood in full, or `Declined`."""
    monitors = scope.monitors
    names = Names(monitors)
    tags = _tags(question, scope, monitors, names, as_names=False)
    if any(each.kind == "unknown" for each in tags):
        names = Names(monitors, scope.categories)
        tags = _tags(question, scope, monitors, names, as_names=False)
    if slips := _slips(tags, monitors):
        mended = re.sub(r"[^\W_]+", lambda word: slips.get(word[0].casefold(), word[0]), question)
        plan = _compile(mended, scope, names)
        read = ", ".join(f"{slip!r} as {word!r}" for slip, word in slips.items())
        return replace(plan, reading=f"{plan.reading} (reading {read})")
    return _compile(question, scope, names)


def _slips(tags: list[Tag], monitors: list[Monitor]) -> dict[str, str]:
    """Each unknown word that is a typing slip, with the word that was meant."""
    unknown = [word for each in tags if each.kind == "unknown" for word in each.text.split("_")]
    named = [name for monitor in monitors for name in (*monitor.features, *monitor.segments)]
    own = {word for name in named for word in split(name)[0]} if unknown else set()
    return {word: meant for word in unknown if word not in own and (meant := mend(word, own))}


def _compile(question: str, scope: Scope, names: Names) -> Plan:
    monitors = scope.monitors
    readings = [_tags(question, scope, monitors, names, as_names=each) for each in (False, True)]
    plans, refusals = {}, []
    for as_names, tags in enumerate(readings[: 1 + (readings[0] != readings[1])]):
        if as_names and not _may_be_names(tags, readings[0], monitors):
            break
        try:
            _check_words(tags, monitors)
            chosen = _narrowed(tags, scope)
            tags = in_context(_tags(question, scope, chosen, names, as_names=bool(as_names)))
            check_grammar(tags)
            reading = Reading(tags, scope, chosen)
            plan = _intent(reading)(reading)
            reading.finish()
            plans[plan.sql] = plan
        except Declined as refusal:
            refusals.append(refusal)
    if len(plans) > 1:
        both = [each.text for each in readings[1] if each not in readings[0] and each.kind != "filler"][:1]
        raise Declined(
            f"{both[0]!r} is both a name in the reports and an ordinary word: reword the question.", both
        )
    if not plans:
        raise refusals[0]
    return plans.popitem()[1]


def _may_be_names(as_names: list[Tag], as_words: list[Tag], monitors: list[Monitor]) -> bool:
    """Whether ordinary words could be features here: in "status drift", but not in "alert status"."""
    scores = {monitor.setting("columns", "score") for monitor in monitors}
    named = [each for each in as_names if each.kind == "feature" and each not in as_words]
    if named and all(scores >= set(each.value) for each in named):
        return not any(each.kind == "score" for each in as_words)  # model_score is "the model score" anyway
    of_figures = {"measure", "drift", "stable", "distribution", "bins", "history"}
    return any(each.kind in of_figures for each in as_names) or all(
        each.before in ("on", "about", "in", "with", "is", "and") for each in named
    )


def _tags(question: str, scope: Scope, monitors: list[Monitor], names: Names, *, as_names: bool) -> list[Tag]:
    today = max(filter(None, (monitor.as_of for monitor in monitors)), default=date.today())
    return tag(question, names, today, [report["report_id"] for report in scope.reports], as_names=as_names)


def _check_words(tags: list[Tag], monitors: list[Monitor]) -> None:
    kinds = [each.kind for each in tags]
    rebinned = ("number", "bins") in pairwise(kinds) and "order" not in kinds
    if "recompute" in kinds or rebinned:
        raise NeedsComputing("That needs a new computation.")
    if unknown := list(dict.fromkeys(each.text for each in tags if each.kind == "unknown")):
        features = [name for monitor in monitors for name in monitor.features]
        hint = next(filter(None, (suggest(word, features) for word in unknown[:5] if len(word) > 4)), "")
        raise Declined(f"I do not know {', '.join(map(repr, unknown[:5]))}.{hint}", unknown)
    if [each.text for each in tags[:2]] == ["what", "is"] and kinds[2:] == ["measure"]:
        raise Declined("That asks for a definition.", [tags[2].text])
    for each in tags:
        if each.kind == "unmonitored":
            raise Unanswerable(
                f"{each.value} is no monitored feature. For its segments, ask 'by {each.value}'."
            )
        if each.kind == "unknown date":
            raise Unanswerable(
                f"I cannot tell which day {each.text!r} is: write it as 2026-03-04 or 4 March."
            )
        if each.kind == "ambiguous":
            raise Unanswerable(f"{each.text!r} could be {' or '.join(each.value[:5])}: say which.")


def _narrowed(tags: list[Tag], scope: Scope) -> list[Monitor]:
    """The monitors that are named, and that have the features, segments and reports that are."""
    monitors = scope.monitors
    of_report = {report["report_id"]: report["monitor"] for report in scope.reports}
    for kind, owns in (
        ("monitor", lambda monitor, value: monitor.name in value),
        ("report id", lambda monitor, value: monitor.name == of_report[value]),
        ("feature", lambda monitor, value: monitor.features.keys() & value),
        ("segment", lambda monitor, value: set(monitor.segments) & set(value)),
    ):
        if named := [each for each in tags if each.kind == kind]:
            for each in named:
                if not any(owns(monitor, each.value) for monitor in monitors):
                    raise Unanswerable(f"That monitor has no {kind} {each.text!r}.")
            monitors = [m for m in monitors if any(owns(m, each.value) for each in named)]
    return monitors


def _intent(reading: Reading) -> Callable[[Reading], Plan]:
    has = reading.has
    of_alerts = has("alert", "severity", "state", "rule", "raised")
    of_features = has("feature") or has("subject", value="feature")
    figures = has("measure", "drift", "stable", "change", "predictive", "distribution")
    if has("bins", "category", "split") or (has("distribution") and not has("drift", "change", "why")):
        return about_reports.bins
    if has("why"):
        return about_alerts.causes
    if about_nights.is_streak(reading):
        return about_nights.streaks
    if about_nights.is_clearing(reading):
        return about_nights.clearings
    if about_reports.is_comparison(reading):
        return about_reports.changes
    timed = has("onset") or (has("when") and has("start"))
    ranks_drift = has("order") and has("drift") and not has("feature")
    if timed and (ranks_drift or about_alerts.asks_for_psi_too(reading)):
        return about_alerts.drifting
    if has("onset") or (has("start", "when") and not has("comparison", "order") and (figures or of_alerts)):
        return about_alerts.onsets
    counts_reports = has("report") or has("grain", value="night") or has("subject", value="monitor")
    if not (of_features or figures or has("alert", "state", "rule", "findings", "segments", "dimension")):
        asked_of = any(each.kind == "report" and each.before in ("which", "many") for each in reading.tags)
        graded = has("status") or has("grain", value="night") or has("subject", value="monitor") or asked_of
        if graded or (not of_alerts and (counts_reports or has("nights", "newest report"))):
            return about_reports.reports
    if of_alerts or has("open") or _asks_what_has_drifted(reading):
        return about_alerts.alerts
    if has("findings") and not figures:
        return about_reports.findings
    sliced = has("time", "grain", "history", "latest period", "nights", "segment", "segments", "dimension")
    ranked = has("order", "sorted", "comparison", "direction")
    if (has("drift", "stable", "status", "change") and not has("measure")) and not (sliced or ranked):
        return about_alerts.drifting
    if not figures and not ranked and not has("feature", "history", "score"):
        return about_reports.contents
    if (has("feature") and has("measure", value="bad_rate")) or has("measure", value="woe"):
        return about_reports.bins
    return measures


def _asks_what_has_drifted(reading: Reading) -> bool:
    """No PSI covers "ever" or "since 1 July", but the alerts of those nights do."""
    has = reading.has
    if not has("drift") or has("order", "comparison"):
        return False
    if has("ever"):
        return True
    if has("measure", "segment", "segments", "dimension", "grain", "history", "sorted"):
        return False
    since = any(len(when.ends) == 1 for when in reading.peek("time"))
    return (since and not has("feature", "score")) or _did_it_drift(reading)


def _did_it_drift(reading: Reading) -> bool:
    """Whether the question is just "did age drift?", to which an alert that has cleared says yes."""
    kinds = {each.kind for each in reading.tags}
    return reading.tags[0].text == "did" and kinds == {"filler", "feature", "drift"}
