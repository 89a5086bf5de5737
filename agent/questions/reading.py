"""The meaning of a question, slot by slot. A compiler must use up every slot, or it has not understood."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from typing import Any

from .calendar import When
from .scope import Monitor, Scope
from .vocabulary import NOW
from .words import Tag

# Words that add nothing to a question that is otherwise understood.
_HARMLESS = ("filler", "and", "between", "newest", "newest report")


class Declined(Exception):
    """Why a question is not compiled. `parts` are the words that could not be accounted for."""

    def __init__(self, reason: str, parts: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.parts = tuple(parts)


class NeedsComputing(Declined):
    """The stored tables do not hold the answer, but the snapshots might."""


class Unanswerable(Declined):
    """The question is understood, and no SQL could answer it."""


@dataclass(frozen=True)
class Plan:
    sql: str
    reading: str  # the question as it was understood
    if_empty: str = "Nothing stored matches."


@dataclass(frozen=True)
class Reports:
    """Which reports a question is about."""

    conditions: tuple[str, ...]  # none for each monitor's newest
    phrase: str
    several: bool = False

    def table(self, name: str) -> str:
        return name if self.conditions else f"latest_{name}"


def literal(value: Any) -> str:
    if isinstance(value, date):
        return f"DATE '{value}'"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value)


def among(column: str, values: Sequence[Any]) -> str:
    listed = ", ".join(map(literal, dict.fromkeys(values)))
    return f"{column} = {listed}" if len(set(values)) == 1 else f"{column} IN ({listed})"


def during(column: str, times: Sequence[When]) -> str:
    if all(when.kind == "day" for when in times):
        return among(column, [when.first for when in times])
    spans = [f"{column} BETWEEN {literal(when.first)} AND {literal(when.last)}" for when in times]
    return spans[0] if len(spans) == 1 else f"({' OR '.join(spans)})"


def select(columns: Sequence[str], source: str, where: Sequence[str] = (), *rest: str) -> str:
    lines = [f"SELECT {', '.join(dict.fromkeys(columns))}", f"FROM {source}"]
    return "\n".join(filter(None, [*lines, where and f"WHERE {' AND '.join(where)}", *rest]))  # type: ignore[list-item]


class Reading:
    def __init__(self, tags: list[Tag], scope: Scope, monitors: list[Monitor]) -> None:
        self.tags, self.scope, self.monitors = tags, scope, monitors
        self.as_of = max(monitor.as_of or date.min for monitor in monitors)
        self.excluded: list[str] = []
        self.take("monitor")
        for tag in self.tags:
            if tag.kind == "first report" and len(monitors) == 1:
                tag.kind, tag.value = "report id", self.stored()[-1]["report_id"]
        self._check_links()

    def has(self, *kinds: str, value: Any = None) -> bool:
        return any(tag.kind in kinds and value in (None, tag.value) for tag in self.tags)

    def follows(self, first: str, second: str) -> list[tuple[Tag, Tag]]:
        """The places at which one kind of word comes straight after another, fillers aside."""
        words = (tag for tag in self.tags if tag.kind != "filler")
        return [(a, b) for a, b in pairwise(words) if (a.kind, b.kind) == (first, second)]

    def peek(self, kind: str) -> list[Any]:
        return [tag.value for tag in self.tags if tag.kind == kind]

    def take_tags(self, *kinds: str, value: Any = None) -> list[Tag]:
        found = [tag for tag in self.tags if tag.kind in kinds and value in (None, tag.value)]
        for tag in found:
            tag.used = True
        return found

    def take(self, *kinds: str, value: Any = None) -> list[Any]:
        """The distinct values of some slots, which now count as accounted for."""
        values = [tag.value for tag in self.take_tags(*kinds, value=value)]
        return list(
            dict.fromkeys(one for each in values for one in (each if isinstance(each, list) else [each]))
        )

    def one(self, kind: str) -> Any:
        values = self.take(kind)
        if len(values) > 1:
            raise self.unclear(kind)
        return values[0] if values else None

    def unclear(self, *kinds: str) -> Declined:
        parts = [tag.text for tag in self.tags if tag.kind in kinds]
        return Declined(
            f"I cannot tell how {' and '.join(map(repr, parts))} fits the rest of the question.", parts
        )

    def finish(self) -> None:
        if left := [tag.kind for tag in self.tags if not tag.used and tag.kind not in _HARMLESS]:
            raise self.unclear(*left)

    def features(self) -> list[str]:
        """The features named. "The score" is one where it is not the subject of a performance measure."""
        self.take("subject", value="feature")
        scores = [monitor.setting("columns", "score") for monitor in self.monitors]
        if any(tag.kind == "score" and tag.text != "model" for tag in self.tags) and all(scores):
            self.take("score")
            return list(dict.fromkeys(self.take("feature") + scores))
        return self.take("feature")

    def where(self, features: Sequence[str] = ()) -> list[str]:
        """The conditions on monitors and features."""
        names = [monitor.name for monitor in self.monitors if monitor.name]
        conditions = (
            [among("monitor", names)] if names and len(self.monitors) < len(self.scope.monitors) else []
        )
        if self.excluded:
            self.take("except")
            conditions.append(f"NOT coalesce({among('feature', self.excluded)}, false)")
        return conditions + ([among("feature", features)] if features else [])

    @property
    def heading(self) -> list[str]:
        return ["monitor"] if len(self.scope.monitors) > 1 else []

    def segments(self) -> tuple[list[str], list[Tag]]:
        """The segments meant, and the words that asked for every segment of a column."""
        named = self.take("segment")
        splits = [
            tag for tag in self.take_tags("dimension", "segments") if not named or tag.kind == "dimension"
        ]
        known = [name for monitor in self.monitors for name in monitor.segments]
        columns = {tag.value for tag in splits if tag.kind == "dimension"}
        if len(columns | {name.partition("=")[0] for name in named}) > 1:
            raise NeedsComputing("The reports do not cross one segment column with another.")
        if named or not splits:
            return named, []
        if not known:
            raise NeedsComputing("The reports have no segments.")
        return [name for name in known if not columns or name.partition("=")[0] in columns], splits

    @property
    def psi_warning(self) -> float:
        return float(self.monitors[0].setting("alerts", "psi_warning") or 0.1)

    def grain(self) -> str:
        grains = {monitor.setting("analysis", "grain") or "month" for monitor in self.monitors}
        if len(grains) > 1:
            raise Unanswerable("The monitors have periods of different lengths: name one monitor.")
        return str(grains.pop())

    def stored(self) -> list[dict[str, Any]]:
        """The current reports of the monitors in question, newest first."""
        names = {monitor.name for monitor in self.monitors}
        return [each for each in self.scope.reports if each["monitor"] in names and not each["superseded"]]

    def reports(self, *, dates: bool = True) -> Reports:
        """The reports meant. With `dates`, a time in the question is a report's date, not a day of data."""
        self.take("report")
        if ids := self.take("report id"):
            return Reports((among("report_id", ids),), f"in report {', '.join(ids)}", len(ids) > 1)
        if count := self.one("nights"):
            return Reports((f"recency <= {count}",), f"in the last {count} reports", True)
        if any(tag.kind == "previous" and not tag.text.startswith("since") for tag in self.tags):
            self.take("previous")
            if not any(report["recency"] == 2 for report in self.stored()):
                raise Unanswerable("There is no previous report in scope.")
            return Reports(("recency = 2",), "in the previous report")
        if dates and (times := list(dict.fromkeys(map(self._nights, self.take_tags("time"))))):
            for when in times:
                if not any(when.first <= (each["as_of"] or date.min) <= when.last for each in self.stored()):
                    raise Unanswerable(f"There is no report {when}.")
            phrase, several = " and ".join(map(str, times)), len(times) > 1 or times[0].kind != "day"
            return Reports(
                ("NOT superseded", during("as_of", times)), f"in the report{'s' * several} {phrase}", several
            )
        if self.take("ever"):
            return Reports(("NOT superseded",), "in all reports", True)
        if len(self.monitors) > 1:
            return Reports((), "in each monitor's newest report")
        return Reports((), f"in the report of {self.monitors[0].as_of or self.monitors[0].report_id}")

    def _nights(self, time: Tag) -> When:
        """Of reports, "a week ago" is one night, and not that calendar week."""
        when: When = time.value
        if when.kind != "week" or not time.text.endswith("ago"):
            return when
        night = when.first + timedelta(self.as_of.weekday())
        return When(night, night, "day", relative=True)

    def one_report(self, *, dates: bool = True) -> Reports:
        if (chosen := self.reports(dates=dates)).several:
            raise self.unclear("time", "nights", "ever", "report id")
        return chosen

    @property
    def asks_for_one(self) -> bool:
        return any(tag.kind == "subject" and not tag.plural for tag in self.tags)

    @property
    def is_about_now(self) -> bool:
        """Whether the present is meant, which a window of many weeks hides, and not the newest report."""
        if self.has("window"):
            return False
        said = {tag.text for tag in self.tags}
        named = any(
            word.text in ("current", "latest", "most recent")
            for kind in ("measure", "drift")
            for word, _ in self.follows("newest", kind)
        )
        return named or bool(said & NOW) or {"drifting", "today"} <= said

    def limit(self) -> int | None:
        """The number of "top 3"."""
        count = self.one("number")
        if count is not None and (count < 1 or count != int(count)):
            raise self.unclear("number")
        return count and int(count)

    def _check_links(self) -> None:
        """Slots are an unordered set, so refuse the wordings in which order or "or" would matter."""
        linking = ("feature", "and", "or", "compare", "except")
        for first, second in pairwise(tag for tag in self.tags if tag.kind in linking):
            if first.kind == second.kind == "feature" and first.value != second.value:
                raise Declined(
                    f"I cannot tell how {first.text!r} and {second.text!r} belong together.", [second.text]
                )
        parting = (tag for tag in self.tags if tag.kind != "filler" or tag.text in ("with", "to"))
        for first, second in pairwise(parting):
            if first.kind == second.kind == "time":
                raise self.unclear("time")  # "the last week of August"
        times = [tag for tag in self.tags if tag.kind == "time"]
        if len(times) == 1 and times[0].before in ("by", "to") and not self.has("compare"):
            raise self.unclear("time")  # the end of a span that has no start
        content = [tag for tag in self.tags if tag.kind not in ("filler", "and")]
        for at, tag in enumerate(content):
            if tag.kind == "or" and 0 < at < len(content) - 1:
                alike = content[at - 1].kind == content[at + 1].kind
                tag.used = alike and content[at - 1].kind in (
                    "feature",
                    "segment",
                    "severity",
                    "state",
                    "rule",
                )
            if tag.kind == "except":
                for name in content[at + 1 :]:
                    if name.kind != "feature":
                        break
                    self.excluded += name.value
                    name.kind = "filler"
