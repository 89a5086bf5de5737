"""Wordings whose meaning lies in their grammar. Tags are an unordered set, so these would be misread."""

import re

from .reading import Declined
from .senses import asks_about_all
from .vocabulary import FIRST
from .words import Tag, neighbours, split

_PROBLEMS = {"drift", "alert", "severity"}
_FILTERS = {"severity", "state", "rule", "segment", "count"}
_GROUPS = ("segments", "dimension")


def check_grammar(tags: list[Tag]) -> None:
    for check in (
        _misplaced,
        _described,
        _ordinal,
        _quantified,
        _conditioned,
        _second_question,
        _figure_and_alerts,
    ):
        if found := check(tags):
            raise Declined(f"I cannot tell how {found.text!r} fits the rest of the question.", [found.text])


def _misplaced(tags: list[Tag]) -> Tag | None:
    """A word that stands where it cannot have the meaning that it was given."""
    paired = [each.kind for each in tags if each.kind in ("feature", "time")] == ["feature", "time"] * 2
    lasting = any(each.kind in ("alert", "severity") for each in tags) and any(
        each.text.startswith(("still", "remain", "stay")) for each in tags
    )
    for left, each, right in neighbours(tags):
        match left.kind, each.kind, right.kind:
            case _, "feature", "drift" | "alert" | "severity" | "change" | "start" | "open" if (
                each.after == "of"
            ):
                return each  # "the age of the alerts", "the rate of drift"
            case "severity", "severity", _ if each.before == "to":
                return each  # "from warning to critical"
            case "measure", "when", "feature" if each.after in ("the", split(right.text)[0][0]):
                return each  # "the bad rate when income is missing"
            case "drift" | "and", "feature", _ if _is_companion(left, each, tags):
                return each
            case _, "time", _ if lasting and (each.before in ("from", "of") or len(each.value.ends) == 1):
                return each  # "which alerts from 1 July are still open?" is about two nights
            case "feature", "time", "and" if paired:
                return each  # "age yesterday and income today"
        if each.text in ("should", "would") and each.after not in ("i", "we", "you", "like"):
            return each  # "what should the PSI be?"
    return None


def _described(tags: list[Tag]) -> Tag | None:
    """A feature or day that is described and not named would take a query of its own to find."""
    kinds = {each.kind for each in tags}
    said = " ".join(each.text for each in tags)
    for left, each, right in neighbours(tags):
        match each.kind:
            case "history" if (
                {"order", "subject"} <= kinds and "feature" not in kinds and each.after in ("of", "for")
            ):
                return each  # "the history of the most drifted feature"
            case "measure" if each.after in ("of", "for") and right.kind in ("severity", "subject"):
                if kinds & {"alert", "severity"} and "feature" not in kinds and left.kind != "alert":
                    return each  # "the PSI of the critical features"
            case "grain" if (
                left.kind in ("measure", "feature") and "start" in kinds and f"on the {each.text}" in said
            ):
                return each  # "the PSI on the day it began"
            case "time" if right.kind == "feature" and re.search(
                rf"{re.escape(right.text)} (was|had) ", said
            ):
                if each.text.startswith("last") and each.before in ("", "the"):
                    return each  # "the last day income was missing"
    return None


def _is_companion(left: Tag, feature: Tag, tags: list[Tag]) -> bool:
    """Whether the question is like "what drifted with age?", which is about the other features."""
    alone = sum(each.kind == "feature" for each in tags) == 1
    asks_which = tags[0].text in ("what", "which") and left.text != "drift"
    linked = feature.before == "like" or (feature.before == "with" and asks_which)
    return alone and linked and any(each.kind == "drift" for each in tags)


def _ordinal(tags: list[Tag]) -> Tag | None:
    """Neither "the PSI on the first day" nor "at the start of July" asks for an onset."""
    if {each.kind for each in tags} & {*_PROBLEMS, "onset", "when", "comparison"}:
        return None
    starts = [each for each in tags if each.kind == "start"]
    no_verb = all(each.text in {*FIRST, "start"} and each.before in ("the", "") for each in starts)
    return starts[0] if starts and no_verb else None


def _quantified(tags: list[Tag]) -> Tag | None:
    """ "Only", "both" and "all" also ask about the rows that a filter would leave out."""
    kinds = {each.kind for each in tags}
    of_features = any(each.kind == "subject" and each.value == "feature" for each in tags)
    yes_or_no = bool(tags) and tags[0].text in ("is", "are", "was", "has", "have", "did", "does")
    excludes = {"segment", "drift"} <= kinds or (yes_or_no and "feature" in kinds and kinds & _PROBLEMS)
    for _, each, right in neighbours(tags):
        if each.text in ("only", "just") and excludes:
            return each  # "drifted only in web", "is only age drifting?"
        if each.before != "across" and kinds & _PROBLEMS and "order" not in kinds:
            if each.text == "both" and "subject" in kinds:
                return each  # "features that drifted in both web and app" is no union
            if (
                each.text in ("all", "every")
                and of_features
                and (right.kind in _GROUPS or right.value == "monitor")
            ):
                return each
    if asks_about_all(tags) and "feature" not in kinds:
        return next(
            (each for each in tags if each.kind in ("severity", "state", "drift", "comparison")), None
        )
    return None


def _conditioned(tags: list[Tag]) -> Tag | None:
    """In "the AUC with income missing" the last word picks rows, and is no second measure."""
    parts = [
        each for each in tags if each.kind == "and" or (each.kind == "measure" and each.value != "row_count")
    ]
    for left, each, right in neighbours(parts):
        bare = each.value == "missing_rate" and not re.search("rate|share|percent|ness|%", each.text)
        if (
            bare
            and left.kind == "measure"
            and left.value not in ("missing_rate", "min", "max")
            and right.kind != "and"
        ):
            return None if any(t.kind == "comparison" for t in tags) else each
    return None


def _second_question(tags: list[Tag]) -> Tag | None:
    """In "which alerts are open, and which are critical?" the filter is the second part's alone."""
    for at, each in enumerate(tags):
        if each.kind == "and" and each.after in ("which", "what", "how", "are", "is", "any"):
            first = {"state" if t.kind == "cleared" else t.kind for t in tags[:at]}
            if not first & {*_PROBLEMS, "measure", "state"}:
                continue  # "for web, which features drifted?"
            if "count" in first and each.after == "which":
                return next(t for t in tags if t.kind == "count")
            narrowing = _FILTERS | ({"feature", "order"} if "measure" in first else set())
            if added := next((t for t in tags[at:] if t.kind in narrowing - first), None):
                return added
    return None


def _figure_and_alerts(tags: list[Tag]) -> Tag | None:
    """Two things are asked in "the AUC and the open alerts", and neither is the alerts about the AUC."""
    for at, each in enumerate(tags):
        if each.kind == "and" and each.text != ",":
            sides = [
                {t.kind for t in side} & {"measure", "alert", "drift", "rule"}
                for side in (tags[:at], tags[at:])
            ]
            if sides in ([{"measure"}, {"alert"}], [{"alert"}, {"measure"}]):
                return each
    return None
