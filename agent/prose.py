"""What each figure in a finding is said of: which feature, segment and period, moving which way."""

import re
from itertools import pairwise
from typing import Any

from .evidence import NAME, Cited, Fact
from .figures import FALL, Figure, facts_of
from .spelled_dates import blank
from .vocabulary import Mention

_SENTENCE_END = re.compile(r"[.!?](?=\s)|\n")
_CLAUSE_END = re.compile(r"[;,](?=\s)|\b(?:and|but|while|whereas|against|versus|vs|than|to|then|compared)\b")
_LIST_GAP = re.compile(r"""['"`”’]?(?:,? (?:and|or|&)|,) ['"`“‘]?""")
_RISE = r"rose|risen|ris(?:es|ing)|up|increas\w+|jump\w*|climb\w*|gr[eo]w\w*"
_MOVED_TO = re.compile(
    rf"\b(?:(?P<rise>{_RISE})|(?P<fall>{FALL})|went|moved)(?: \w+ly)?(?: from (?P<origin>\0+)[^.;,]*?)? to $",
    re.I,
)
_BENCHMARK_BEFORE = re.compile(
    r"\bbenchmark(?:['’]s)?(?: (?:\w+ )?(?:rate|mean|auc|iv|value))?(?: of| was| is|:)? $", re.I
)
_WHOLE = re.compile(r"\s(?:overall|(?:over|in|for|across) the (?:whole|full|entire))\b", re.I)
_LATEST = re.compile(r"\s(?:over|in|for) the (?:latest|most recent)\b", re.I)
# Columns that are not a measure's present value, and the words by which prose says so.
_QUALIFIERS = {
    "benchmark.*": "benchmark|baseline|reference|training|from|against|vs|versus|compared|than|was|were"
    "|before|previous|earlier|usual|normal|used to",
    "threshold": "threshold|limit|cut|level|line|mark|trigger|toleran|above|over \0|exceed|past|beyond|than",
    ".*p_value": r"p(?![a-z])|signific|chance",
    "auc_low|auc_high": "interval|between|rang|bound|low|high|least|most",
    "(?:predicted|expected|estimated)_.*": "predict|expect|estimat|impl|forecast",
}
_BENCHMARK_AFTER = re.compile(r" (?:in|at) (?:the )?benchmark\b", re.I)


class Prose:
    """A title or a text. In `plain`, its names and figures are blanked."""

    def __init__(
        self, text: str, plain: str, figures: list[Figure], mentions: list[Mention], in_title: set[str]
    ) -> None:
        self.text, self.plain, self.figures = text, plain, figures
        self._mentions, self._in_title = mentions, in_title
        self.with_names = plain  # where names can be told from figures
        for one in mentions:
            self.with_names = blank(self.with_names, one.start, one.end, NAME)
        for one, following in pairwise(mentions):
            # "income and age" is one subject, except in "0.3 for income and age has 0.1".
            is_list = _LIST_GAP.fullmatch(plain, one.end, following.start)
            if is_list and not re.search(r"\0 (?:for|in) $", plain[: one.start]):
                plain = blank(plain, one.end, following.start)
        stops = [0, *(end.end() for end in _SENTENCE_END.finditer(plain)), len(plain) + 1]
        pauses = sorted({*stops, *(end.end() for end in _CLAUSE_END.finditer(plain))})
        self._sentences = [range(*edges) for edges in pairwise(stops)]
        self._clauses = [range(*edges) for edges in pairwise(pauses)]

    def is_about(self, figure: Figure, fact: Fact, cited: list[Cited]) -> bool:
        """Whether the fact's row is about the feature, segment and period that the figure is said of."""
        features, feature = self._features(figure), fact.row.get("feature")
        if features and feature not in (None, *features) and fact.column != "detail":
            return False
        clause = self._clause(figure.start)
        segments = {name for one in self._mentions if one.start in clause for name in one.segments}
        if segments and fact.row.get("segment") not in (None, "all", *segments):
            return False
        if self._mistakes_window(figure, fact):
            return False
        if "rule" in fact.row:  # an alert speaks of the whole window and of its worst slice at once
            return True
        slices = [one.row for one in cited if "rule" not in one.row]
        if fact.row.get("segment") == "all" and any(row.get("segment") in segments for row in slices):
            return False
        dates = [
            one for one in self.figures if one.dates and one.start != figure.start and one.start in clause
        ]
        if figure.dates or len(dates) != 1:
            return True
        return _is_on(dates[0], fact.row) or not any(_is_on(dates[0], row) for row in slices)

    def keeps_direction(self, figure: Figure, fact: Fact) -> bool:
        """False where a current value is called the benchmark's, or a rise a fall."""
        before = self.plain[: figure.start]
        if not figure.amounts:
            return True
        if _BENCHMARK_BEFORE.search(before) or _BENCHMARK_AFTER.match(self.plain, figure.end):
            return fact.benchmark is None and fact.row.get("sample") != "current"
        if not (move := _MOVED_TO.search(before)):
            return True
        start, end = fact.benchmark, fact.figure.amounts[0].value if fact.figure.amounts else 0
        for origin in self.figures:
            if origin.start == move.start("origin") and origin.amounts:
                start, end = origin.amounts[0].value, figure.amounts[0].value
        contrary = start is not None and start != end and move["fall" if end > start else "rise"]
        return not fact.of_benchmark and not contrary

    def qualifies(self, figure: Figure, fact: Fact, facts: list[Fact]) -> bool:
        """A threshold, benchmark, bound or estimate is called one, or stands beside the actual value."""
        if fact.singled_out or not (words := _qualifier(fact)):
            return True
        sentence = next(stretch for stretch in self._sentences if figure.start in stretch)
        others = [
            one for one in self.figures if one.amounts and one.start in sentence and one.start != figure.start
        ]
        start = max([sentence.start, *(one.end for one in others if one.start < figure.start)])
        if re.search(rf"(?<![a-z])(?:{words})", self.plain[start : self._clause(figure.start).stop], re.I):
            return True
        actual = [known for known in facts if known.row is fact.row and not _qualifier(known)]
        return any(
            one.agrees_with(known.figure)
            for known in actual
            if fact.measure in ("threshold", known.measure)
            for one in others
        )

    def _mistakes_window(self, figure: Figure, fact: Fact) -> bool:
        """Whether the figure is said of the whole window, or of the latest stretch, and is not that."""
        if _LATEST.match(self.plain, figure.end):
            return fact.column == "psi" and "psi_latest" in fact.row
        is_recent = fact.column == "value" and "whole window" in (fact.row.get("message") or "")
        is_other = is_recent or fact.column in ("psi_latest", "threshold")
        return is_other and bool(_WHOLE.match(self.plain, figure.end))

    def _clause(self, position: int) -> range:
        return next(clause for clause in self._clauses if position in clause)

    def _named_in(self, stretch: range) -> set[str]:
        return {name for mention in self._mentions if mention.start in stretch for name in mention.features}

    def _features(self, figure: Figure) -> set[str]:
        """Those of its clause, or else the nearest in its sentence, or else of what went before."""
        *earlier, sentence = (stretch for stretch in self._sentences if stretch.start <= figure.start)
        here = [mention for mention in self._mentions if mention.features and mention.start in sentence]
        if not here:
            last: set[str] = next(filter(None, map(self._named_in, reversed(earlier))), set())
            return last | self._in_title if len(self._in_title) == 1 or not last else last
        alike = [
            one.start
            for one in self.figures
            if one.start in sentence and bool(one.amounts) == bool(figure.amounts)
        ]
        if "respectively" in self.text[sentence.start : sentence.stop] and len(alike) == len(here):
            return set(here[alike.index(figure.start)].features)
        end = self._clause(figure.start).stop
        nearest = max((mention.start for mention in here if mention.start < end), default=here[0].start)
        return self._named_in(self._clause(nearest))


def _qualifier(fact: Fact) -> str | None:
    column = "benchmark" if fact.of_benchmark and fact.figure.amounts else fact.column
    return next((words for columns, words in _QUALIFIERS.items() if re.fullmatch(columns, column)), None)


def _is_on(when: Figure, row: dict[str, Any]) -> bool:
    return any(when.agrees_with(fact) for key in ("period", "day") for fact in facts_of(key, row.get(key)))
