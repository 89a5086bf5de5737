"""The sense of the words that have several, from their neighbours and from the rest of the question."""

import re

from .vocabulary import EACH, FIRST
from .words import Tag, neighbours

# What can stand on the other side of a comparison, and what a summary can be of.
_SIDES = {"time", "previous", "report", "report id", "nights", "benchmark", "segment"}
_TOPICS = {"change", "compare", "alert", "measure", "drift", "history"}
_ROWS = ("applications", "applicants", "rows", "records")
_NOW = ("newest", "newest report")
_OF_SOME_REPORTS = {*_NOW, "time", "previous", "report id", "number", "running", "change", "compare", "grain"}


def in_context(tags: list[Tag]) -> list[Tag]:
    """Settle the words whose meaning depends on the others."""
    _by_neighbours(tags)
    kinds = {each.kind for each in tags}
    measures = {each.value for each in tags if each.kind in ("measure", "drift")}
    for each in tags:
        match each.kind, each.value, each.text:
            case "state", "worse", _ if kinds & {"measure", "drift", "score"} and "alert" not in kinds:
                each.kind = "direction"  # "has the Gini got worse?"
            case "state", "worse", _ if "feature" in kinds and not kinds & {
                "alert",
                "severity",
                "previous",
                "compare",
            }:
                each.kind = each.value = "history"  # "is age getting worse?" is more than last night's state
            case "direction", "better", _ if (
                "feature" in kinds and not measures and not kinds & {*_SIDES, "compare", "alert"}
            ):
                each.kind = each.value = "history"
            case "state", "worse", _ if not kinds & {"alert", "severity", "open"}:
                each.kind = "direction"  # a feature that gets its first alert has got worse too
            case "more", _, _ if any(t.text == "which" for t in tags) and not kinds & {*_SIDES, "compare"}:
                each.kind, each.value = "order", "high"  # "which has more drift, age or income?"
            case "full", _, _ if kinds & {"history", "alert"} and "grain" not in kinds:
                each.kind = "filler"  # "the full history", but not "full weeks"
            case "count", _, "how many" if _is_duration(tags):
                each.kind = each.value = "onset"
            case "compare", _, "against" if "alert" in kinds and not kinds & _SIDES:
                each.kind = "filler"  # "any alerts against age?"
            case "findings", _, "summarise" | "summarize" | "summary" | "overview" if kinds & _TOPICS:
                each.kind = "filler"  # "summarise the changes"
            case "why", _, "driver" | "drivers" if (
                "drift" in kinds and "order" in kinds and "feature" not in kinds
            ):
                each.kind = "filler"  # "the main drivers of drift" are the features that drifted most
            case "measure", _, "zero" if measures - {"zero_rate", "share"}:
                each.kind = "unknown"  # "features with zero PSI"
            case "open", _, _ if measures and not kinds & {"alert", "severity", "drift"}:
                each.kind = "unknown"  # "pending applications"
            case "distribution", _, _ if {"order", "subject", "benchmark"} <= kinds and not measures:
                each.kind = each.value = "drift"  # "the features furthest from their benchmark distribution"
            case "measure", _, text if text in _ROWS and len(measures) > 1:
                if each.before != "and" and "count" not in kinds:
                    each.kind = "filler"  # "the PSI of web applications"
            case "measure", _, "mix" if kinds & {"change", "drift"}:
                each.kind = "filler"  # "has the channel mix changed?"
            case "measure", "share", _ if measures & {"missing_rate", "zero_rate"} and not kinds & {
                "bins",
                "category",
            }:
                each.kind = "filler"  # "what share of income is missing?"
            case "comparison", _, text if text.endswith("than") and not kinds & {
                "number",
                "percent",
                "subject",
            }:
                each.kind = "compare"  # "is it higher than age's?"
            case "why", _, text if kinds & {"dimension", "segments"} and text.startswith(("dr", "behind")):
                each.kind = "filler"  # "which channel drives it?" is the PSI by channel
            case "subject", "monitor", _ if "monitor" in kinds:
                each.kind = "filler"  # "the loans monitor"
            case "running", _, text if text.endswith(" of") and not kinds & {"alert", "severity", "drift"}:
                each.kind = "history" if kinds & {"time", "nights"} else "filler"  # "each of the last 5 days"
            case "change", _, "mover" | "movers" if "order" in kinds and not kinds & {
                "previous",
                "report",
                "measure",
            }:
                each.kind = each.value = "drift"  # "the biggest movers in week 50"
            case "score", _, "model" if (
                "alert" in kinds and "subject" not in kinds and _is_the_topic(each, tags)
            ):
                each.text = "score"
            case "score", _, "model" if kinds & {"subject", "alert"}:
                each.kind = "filler"  # "the model's inputs"
    return tags


def _is_the_topic(model: Tag, tags: list[Tag]) -> bool:
    """Whether "the model" picks the score's alerts. In "is the model alerting?" it means them all."""
    said = " ".join(each.text for each in tags)
    picks = re.search("(about|on|regarding|concerning) (the |our )?model", said) or re.fullmatch(
        "alerts?|alarms?", model.after
    )
    return bool(picks) and not any(each.kind in ("feature", "measure") for each in tags)


def _is_duration(tags: list[Tag]) -> bool:
    """Whether the question is like "for how many days has age been drifting?", which its onset answers."""
    said = " ".join(each.text for each in tags)
    return bool(re.search(r"how many days ha(s|ve) .* been drifting$", said))


def _by_neighbours(tags: list[Tag]) -> None:
    kinds = {each.kind for each in tags}
    figures = kinds & {"alert", "measure", "drift"}
    for left, each, right in neighbours(tags):
        in_group = left.kind in ("segment", "category", "monitor") or right.kind == "segment"
        match each.kind, each.value, each.text:
            case "people", _, _ if in_group and "count" not in kinds:
                each.kind = "filler"  # "the AUC for online customers"
            case "measure", _, text if text in _ROWS and in_group and kinds & {"alert", "severity", "score"}:
                each.kind = "filler"  # "alerts for web applications" are not about their number
            case "report", _, _ if figures and (each.before == "which" or left.kind == "count"):
                each.kind, each.value = "grain", "night"  # "which report had the highest PSI?"
            case "report", _, _ if figures and each.plural and not kinds & _OF_SOME_REPORTS:
                each.kind, each.value = "grain", "night"  # "the PSI of age in the reports"
            case "stopped", _, _ if right.kind in ("drift", "alert") and "feature" in kinds:
                each.kind = "cleared"  # "when did age stop drifting?"
            case "sorted", _, "rank" | "ranking" if (
                left.kind == "score" and not figures and "subject" not in kinds
            ):
                each.kind, each.value = "measure", "performance"  # "how well does the score rank?"
            case "number", _, "1" if each.before == "the" and "report" in kinds and right.kind == "time":
                each.kind = each.value = "report"  # "the one from 1 July"
            case "start", _, text if text in FIRST and right.kind in ("and", "compare", *_NOW):
                if kinds & {*_NOW} and kinds & {"report", "newest report"} and kinds & {"change", "compare"}:
                    each.kind = each.value = "first report"  # "between the first and the latest report"
            case "previous", _, text if re.fullmatch(r"(?!since)\w+ (the )?last \w+", text):
                each.kind = _last_report(each, tags)
            case "alert", _, text if text.startswith("fail") and kinds & {"report", "newest report"}:
                each.kind = "unknown"  # a run that failed left no report
            case "status", _, text if (
                text != "status" and left.text in ("model", "scorecard") and not figures
            ):
                each.kind, each.value = "measure", "performance"  # "is the model ok?"
            case "alert", _, text if text.startswith("fail") and "score" in kinds and "feature" not in kinds:
                each.kind, each.value = "measure", "performance"  # "when did the model start failing?"
            case "compare", _, "than" if right.kind not in ("time", "previous", "benchmark"):
                each.kind = "unknown"  # "better in web than in app" is no change
            case "status", _, "status" if "alert" in (left.kind, right.kind) and "feature" not in kinds:
                if each.before not in ("on", "about"):
                    each.kind = "filler"  # "the status of the alerts"
            case "stable" | "status", _, _ if asks_about_all(tags) and "subject" in kinds:
                each.kind = each.value = each.text = (
                    "status"  # a list of the stable ones would sound like yes
                )
            case "subject", "monitor", _ if figures and each.before in ("both", "all", "across"):
                each.kind = "filler" if "across" in (t.text for t in tags) or "order" in kinds else each.kind
            case "subject", "monitor", _ if each.before in EACH and {"alert", "count"} <= kinds:
                each.kind = "aspect"
            case (("direction" | "state"), _, ("better" | "worse")) if each.before in ("the", "a"):
                if left.value == "monitor" and right.kind == "measure":  # "which monitor has the better AUC?"
                    each.kind, each.value = "order", "best" if each.text == "better" else "worst"


def _last_report(found: Tag, tags: list[Tag]) -> str:
    """The kind of "from the last report": it is the one before the newest only if set against the newest."""
    others = [each for each in tags if each is not found and each.text != "today"]
    if any(each.kind in ("time", "report id", "first report", "previous") for each in others):
        return "compare"  # "compare 1 July to the last report"
    compares = any(each.kind in ("change", "compare", "direction", "cleared") for each in others)
    return "previous" if compares or not found.text.startswith(("from", "to", "with")) else "newest report"


def asks_about_all(tags: list[Tag]) -> bool:
    """Whether the question is like "are all alerts critical?", to which one exception says no."""
    return bool(re.match("(are|is|do|does|did|have|has|were) (all|every) ", " ".join(t.text for t in tags)))
