"""The check that a model's findings pass before anyone reads them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from ..compute.errors import InputError
from ..compute.report import Report
from .evidence import QUOTED, Cited, as_runs, facts, measure_before, resolve
from .figures import Figure, facts_of, hide, read_figures, says_fall
from .prose import Prose
from .registry import Arguments
from .spelled_dates import blank
from .vocabulary import Vocabulary, pattern_of

SEVERITIES = ("info", "warning", "critical")

# A finding about more features than this may speak of them as a group.
_FEW_FEATURES = 5
_COUNT_OF = re.compile(
    r"(?: (?:out )?of (?:the )?\w+)?"
    r"(?: (?:monitored|open|new|critical|warning|drift))*(?: [a-z]+(?<!s))??"
    r" (?:(?P<features>feature|field|column|variable|input)|alert|warning)s?\b"
)
_OF_THE_REPORT = re.compile(r"\b(?:report|run|tonight|today|total|in all|overall|open|of)\b", re.IGNORECASE)
_ALL_COMPARED = re.compile(r" features(?: in \S+ rows)? (?:were|are) (?:compared|monitored|checked)")
_COUNTED = re.compile(r" (?:rows|records|(?P<bads>bads|defaults))\b")
_P_BELOW = re.compile(r"\bp(?:[- ]value)? ?(?:<|(?:is )?(?:below|under)) ?$", re.IGNORECASE)
_NOT_CITED = "is not in the rows that it cites"


class Finding(Arguments):
    severity: Literal["info", "warning", "critical"]
    title: str = Field(min_length=1, max_length=200)
    text: str = Field(min_length=1, max_length=1500)
    evidence: list[str] = Field(min_length=1, description="refs of rows, such as alerts[0]")

    def names(self, feature: str) -> bool:
        return bool(pattern_of(feature).search(f"{self.title}\n{self.text}"))

    def tells_of(self, alert: dict[str, Any]) -> bool:
        """Whether a reader learns what an alert that it cites is about."""
        if alert["feature"]:
            return self.names(alert["feature"])
        shown = read_figures(self.text)
        return alert["message"] in self.text or any(
            figure.agrees_with(fact) for fact in facts_of("message", alert["message"]) for figure in shown
        )


class Checker:
    def __init__(self, report: Report) -> None:
        self.report, self.vocabulary = report, Vocabulary(report)
        self.alerts = report.tables["alerts"].to_dicts()
        self.critical = [row for row, alert in enumerate(self.alerts) if _level(alert) == "critical"]

    def problems(self, findings: Sequence[Finding]) -> list[str]:
        """What is wrong, in words that the model can act on. Nothing means that the findings pass."""
        problems, covered = [], set()
        for number, finding in enumerate(findings, 1):
            try:
                cited = resolve(self.report, finding.evidence)
            except InputError as error:
                problems.append(f"Finding {number}: {error}.")
                continue
            covered |= {one.index for one in cited if one.table == "alerts"}
            problems += [
                f"Finding {number}: {problem}." for problem in _Reading(self, finding, cited).problems()
            ]
        if uncovered := set(self.critical) - covered:
            problems.insert(0, f"No finding cites these critical alerts: {as_runs('alerts', uncovered)}.")
        if len({finding.title for finding in findings}) < len(findings):
            problems.append("Each finding needs a title of its own.")
        return list(dict.fromkeys(problems))


class _Reading:
    """One finding against its own evidence."""

    def __init__(self, checker: Checker, finding: Finding, cited: list[Cited]) -> None:
        self.checker, self.vocabulary, self.finding, self.cited = checker, checker.vocabulary, finding, cited
        self.alerts = list({one.index: one.row for one in cited if one.table == "alerts"}.values())
        self.own_features = {one.row["feature"] for one in cited if one.row.get("feature")}
        texts = [value for one in cited for value in one.cells.values() if isinstance(value, str)]
        self.cited_text = "\n".join(dict.fromkeys(texts))
        self.labels = {one.row[key] for one in cited for key in ("label", "source") if one.row.get(key)}
        # Text in cited cells may name more: a cause's detail names a segment, or other features of a source.
        named = self.vocabulary.mentions(self.cited_text)
        self.segments = {name for mention in named for name in mention.segments}
        self.segments |= {one.row["segment"] for one in cited if one.row.get("segment") not in (None, "all")}
        self.features = self.own_features | {name for mention in named for name in mention.features}
        self.segment_columns = {segment.partition("=")[0] for segment in self.segments} - self.own_features
        self.features -= self.segment_columns
        score = checker.report.metadata.get("parameters", {}).get("columns", {}).get("score")
        if score and any(one.row.get("feature") is None for one in cited):  # such as a row of `performance`
            self.features.add(score)
        with_digits = [name for name in self.features | self.segments if re.search(r"\d", name)]
        self.facts = [fact for one in cited for fact in facts(one, with_digits)]

    def problems(self) -> Iterator[str]:
        title, text = self.finding.title, self.finding.text
        if not title.strip() or not text.strip() or not self.cited:
            yield "it needs a title, a text and evidence"
        if {"Cc", "Cf"} & set(map(unicodedata.category, (title + text).replace("\n", ""))):
            yield "remove the control characters"
        due = max(map(_level, self.alerts), key=SEVERITIES.index, default="info")
        highest = max((alert["severity"] for alert in self.alerts), key=SEVERITIES.index, default="info")
        if self.finding.severity not in (due, highest):
            yield f"its severity must be {due}, to match the alerts that it cites"
        in_title = {name for mention in self.vocabulary.mentions(title) for name in mention.features}
        yield from self._prose_problems(title, set())
        yield from self._prose_problems(text, in_title & self.features)
        yield from self._unnamed()

    def _unnamed(self) -> Iterator[str]:
        """Citing an alert does not cover it unless the reader learns what it is about."""
        alerted = {alert["feature"] for alert in self.alerts if alert["feature"]}
        for feature in sorted(alerted) if len(alerted) <= _FEW_FEATURES else ():
            if not self.finding.names(feature):
                yield f"name {feature!r}, whose alert it cites"

    def _prose_problems(self, text: str, in_title: set[str]) -> Iterator[str]:
        plain, mentions = text, []
        for quote in QUOTED.finditer(text):
            if self._is_cited_value(quote[0][1:-1]):
                plain = blank(plain, *quote.span())
        plain = hide(plain, [*self.labels - self.features, self.checker.report.monitor or ""])
        for mention in self.vocabulary.mentions(plain):
            plain = blank(plain, mention.start, mention.end)
            if mention.features & self.features or mention.segments & self.segments:
                mentions.append(mention)
            elif not mention.features & self.segment_columns:
                yield f"{text[mention.start : mention.end]!r} {_NOT_CITED}"
        figures = read_figures(plain)
        for figure in figures:
            plain = blank(plain, figure.start, figure.end)
        for name in self.vocabulary.unknown_names(plain):
            if not _has(self.cited_text, name):
                yield f"{name.lstrip(chr(0))!r} {_NOT_CITED}"
        prose = Prose(text, plain, figures, mentions, in_title)
        for figure in figures:
            if not self._is_count(figure, text) and (problem := self._figure_problem(figure, prose)):
                yield f"{text[figure.start : figure.end]!r} {problem}"

    def _is_cited_value(self, words: str) -> bool:
        """A category that the evidence holds is data, whatever it says."""
        values = self.labels | {quote[0][1:-1] for quote in QUOTED.finditer(self.cited_text)}
        return words in values - self.features

    def _figure_problem(self, figure: Figure, prose: Prose) -> str | None:
        before = prose.plain[: figure.start]
        falling, measure = says_fall(before), measure_before(prose.with_names, figure.start)
        counted = _COUNTED.match(prose.plain, figure.end)
        if figure.amounts and (measure or counted):  # then 2026 is no year
            figure = replace(figure, dates=())
        fitting = [fact for fact in self.facts if figure.agrees_with(fact.figure, either_sign=falling)]
        if figure.amounts and _P_BELOW.search(before):
            p_values = [fact for fact in self.facts if fact.column.endswith("p_value")]
            fitting = [fact for fact in p_values if fact.row[fact.column] < figure.amounts[0].value]
        if not fitting:
            return f"{_NOT_CITED}: copy figures and dates, and compute none"
        if not figure.dates and measure:
            fitting = [fact for fact in fitting if fact.may_be(measure)]
        if counted:
            fitting = [fact for fact in fitting if fact.may_count(bads=bool(counted["bads"]))]
        if not fitting:
            return "is the value of another measure"
        fitting = [fact for fact in fitting if prose.is_about(figure, fact, self.cited)]
        if not fitting:
            return "belongs to another feature, segment or period"
        fitting = [fact for fact in fitting if prose.keeps_direction(figure, fact)]
        if not fitting:
            return "has the benchmark or the direction wrong"
        if not any(prose.qualifies(figure, fact, self.facts) for fact in fitting):
            return "is a threshold, benchmark or estimate, not the actual value: say which"
        return None

    def _is_count(self, figure: Figure, text: str) -> bool:
        """A count of features or alerts may be that of those cited, or of the whole report."""
        counted = _COUNT_OF.match(text[figure.end :].lower())
        if not figure.amounts or figure.amounts[0].share:
            return False
        if re.match(r" (?:more|others)(?:[.,;]|$)", text[figure.end :]):
            unnamed = sum(not self.finding.names(feature) for feature in self.own_features)
            named = len(self.own_features) - unnamed
            return figure.amounts[0].value in (unnamed, len(self.alerts) - named)
        if not counted:
            is_group = re.search(r"\b(?:all|these) $", text[: figure.start], re.IGNORECASE)
            of_others = re.match(r" \w+s\b", text[figure.end :])  # "all three weeks"
            return bool(is_group) and not of_others and figure.amounts[0].value == len(self.own_features) > 1
        kinds = set(re.findall("new|critical|warning", counted[0]))
        counts = []
        of_report = not self.alerts or _OF_THE_REPORT.search(text)
        for alerts in (self.alerts, self.checker.alerts) if of_report else (self.alerts,):
            features = [alert["feature"] for alert in alerts if kinds <= {alert["state"], _level(alert)}]
            counts.append(len(set(features) - {None}) if counted["features"] else len(features))
        if counted["features"] and not kinds:
            counts.append(len(self.own_features))
            of_all = re.search(r"\b(?:of|all|across|among)(?: the)? $", text[: figure.start], re.IGNORECASE)
            if of_all or "monitored" in counted[0] or _ALL_COMPARED.match(text, figure.end):
                counts.append(self.checker.report.tables["summary"].height)
        return figure.amounts[0].value in counts


def _has(text: str, words: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.IGNORECASE))


def _level(alert: dict[str, Any]) -> str:
    """An acknowledged alert has left the status, so it need not be covered or raised again."""
    return "info" if alert["state"] == "acknowledged" else str(alert["severity"])
