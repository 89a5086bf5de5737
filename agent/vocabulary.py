"""The features and segments that prose names."""

import re
from collections import defaultdict
from dataclasses import dataclass

from ..compute.report import Report
from ..compute.tables import TABLES
from .evidence import QUOTED
from .spelled_dates import blank

_COLUMN_NAMES = {name for table in TABLES.values() for name in table.columns}

# Words that any finding may need. A feature or segment so called counts only where it stands as a name.
_EVERYDAY = _COLUMN_NAMES | set(
    """all also and amount any are balance benchmark both count credit current data date default distribution
    drift each everything features for good has high inputs it latest level limit loan low model month neither
    new none not nothing null number one other others own population rate risk score several size small some
    state term that the this time total true false type unknown values was week year yes""".split()  # noqa: SIM905
)
_AS_A_NAME = re.compile(
    r"\s(?:(?:has |have )?(?:drift|shift|moved)|(?:has (?:a )?|\()(?:psi|missing))", re.IGNORECASE
)
# Places in a sentence where only the name of a feature or a category can stand.
_SUBJECT = re.compile(
    r"""(?:^|(?<=[.;:]\s)|(?<=\0\sand\s))\w+(?=\s(?:ha(?:s|ve)\s)?drifted|\shas\s(?:a\s)?psi|\sis\smissing\sin\s\0)
    |(?<=\b(?:so|as)\sdid\s)\w+(?=[.,;]|$)|(?<=\bthe\sfeature\s)\w+(?<!ed)(?=[.,;]|$)
    |(?:(?<=\bpsi\sof\s)|(?<=\bpsi\sfor\s))\w+(?=\s(?:is|was)\s\0)|(?<=new\scategory,\s)\w+(?=,)""",
    re.IGNORECASE | re.VERBOSE,
)
_IDENTIFIER = re.compile(r"[\w\0]+=[\w.-]*\w|\b[^\W\d]\w*[_\d]\w*|\b[a-z]{2,}[A-Z]\w+")
_GAP = re.compile(r"(?<=[^\W_])[_ -](?=[^\W_])")


def pattern_of(name: str) -> re.Pattern[str]:
    """A name as prose spells it: `loan_amount` is also "Loan-Amount" and "loan amounts"."""
    plural = "s?" if re.search(r"[a-z]{4}$", name) else ""
    words = "[_ -]".join(map(re.escape, _GAP.split(name)))
    return re.compile(rf"(?<!\w){words}{plural}(?!\w|[.,]\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    features: frozenset[str]
    segments: frozenset[str]  # a bare "web" may be that of several columns


class Vocabulary:
    """The names in one report."""

    def __init__(self, report: Report) -> None:
        def distinct(column: str) -> set[str]:
            tables = [table for table in report.tables.values() if column in table.columns]
            return {name for table in tables for name in table[column].drop_nulls().unique()}

        self.features = distinct("feature") | set(report.metadata.get("left_out", ()))
        self.segments = distinct("segment") - {"all"}
        self.segment_columns = {segment.partition("=")[0] for segment in self.segments}
        self._meanings: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
        for feature in self.features:
            self._meanings[_folded(feature)][0].add(feature)
        for segment in self.segments:
            column, _, value = segment.lower().partition("=")
            for spelling in (
                f"{column}={value}",
                f"{column} = {value}",
                f"{column} {value}",
                f"{value} {column}",
                value,
            ):
                self._meanings[_folded(spelling)][1].add(segment)
        self._longest_first = sorted(filter(str.strip, self._meanings), key=len, reverse=True)

    def mentions(self, text: str) -> list[Mention]:
        found, lowered = [], _folded(text)
        quoted = {(quote.start() + 1, quote.end() - 1) for quote in QUOTED.finditer(text)}
        for spelling in self._longest_first:
            if spelling not in lowered:
                continue
            is_plain = spelling in _EVERYDAY or not re.search(r"[^\W\d].|.[^\W\d]", spelling)
            for name in pattern_of(spelling).finditer(text):
                stands_out = name.span() in quoted or (spelling != "a" and _AS_A_NAME.match(text, name.end()))
                if stands_out or not is_plain:
                    features, segments = self._meanings[spelling]
                    found.append(Mention(*name.span(), frozenset(features), frozenset(segments)))
                    text = blank(text, *name.span())
        return sorted(found, key=lambda mention: mention.start)

    def unknown_names(self, plain: str) -> list[str]:
        """Words that can only be names, in text whose known names and figures are blanked."""
        quoted = [quote[0][1:-1] for quote in QUOTED.finditer(plain) if "\0" not in quote[0]]
        subjects = [word for word in _SUBJECT.findall(plain) if word.lower() not in _EVERYDAY]
        known = _COLUMN_NAMES | self.segment_columns | {"info", "warning", "critical", "all", "latest"}
        return [
            name for name in [*quoted, *subjects, *_IDENTIFIER.findall(plain)] if name.lower() not in known
        ]


def _folded(name: str) -> str:
    return _GAP.sub(" ", name.lower())
