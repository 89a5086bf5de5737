"""Dates as people say them. "Today" is the newest report's date, so no answer depends on the clock."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta

_MONTHS = [
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
]
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_MONTH = "(" + "|".join([*_MONTHS, "sept", *(name[:3] for name in _MONTHS)]) + ")"
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?:(?: ,| of)? (\d{4}))?"
_UNIT = "(day|week|month|quarter|year)"
_UNTIL = "to|until|till|through|thru"
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_DAYS_IN = {"day": 1, "week": 7}
_DAY_AFTER = timedelta(1)


@dataclass(frozen=True)
class When:
    """The days from `first` to `last`. `kind` is a calendar unit if they are exactly one, else `range`."""

    first: date
    last: date
    kind: str
    relative: bool = False  # it will mean other days on another night
    unit: str | None = None  # of "the last 3 weeks"
    ends: tuple["When", ...] = ()  # what "since" or "between" was said of

    def __str__(self) -> str:
        if self.kind == "day":
            return f"on {self.first}"
        if self.first == date.min:
            return f"up to {self.last}"
        return f"from {self.first} to {self.last}"


def spell_spans(text: str) -> str:
    """Write out the dash of "15-22 Dec" and any arrow, which would be dropped as punctuation."""
    text = re.sub(rf"(?<![\w/.-])(\d\d?) ?[-–] ?(?=\d\d? {_MONTH}\b)", r"\1 to ", text)
    return re.sub("->|→", " to ", text)


def period_label(day: date, grain: str) -> str:
    """The `period` of the report tables that holds a day."""
    if grain == "quarter":
        return f"{day.year}-Q{(day.month + 2) // 3}"
    return day.strftime({"week": "%G-W%V", "month": "%Y-%m"}.get(grain, "%Y-%m-%d"))


def read_time(words: Sequence[str], at: int, today: date) -> tuple[int, When] | None:
    """The time that is named from word `at` on, and how many words that takes."""
    text = " ".join(words[at : at + 16]) + " "
    led = at and words[at - 1] in ("in", "for", "of", "during", "and", "with", "to", "vs")
    if words[at] == "may" and not led and not re.match(r"may \d", text):
        return None
    try:
        found = _span(text, today) or _bare_span(text, today, words) or _point(text, today)
    except (ValueError, OverflowError):  # no such day
        return None
    return found and (text[: found[0]].count(" "), found[1])


def _bare_span(text: str, today: date, words: Sequence[str]) -> tuple[int, When] | None:
    """The words "1 May to 9 May" mean the days between too, but "compare 1 May to 9 May" just the two."""
    found = not any(word.startswith("compar") for word in words) and _span(f"from {text}", today)
    return (found[0] - len("from "), found[1]) if found else None


def _span(text: str, today: date) -> tuple[int, When] | None:
    if (longer := _with_both_ends(text)) != text:
        found = _span(longer, today)
        return found and (found[0] - len(longer) + len(text), found[1])
    lead = re.match("(since|after|before|until|up to|between|from) (?:the )?", text)
    lead = re.match("(since|between|from) (?:the )?(?:start|beginning) of ", text) or lead
    if not lead or not (found := _point(text[lead.end() :], today)):
        return None
    length, start = lead.end() + found[0], found[1]
    link = re.match(f"({'and' if lead[1] == 'between' else _UNTIL}) (?:the )?", text[length:])
    if lead[1] in ("between", "from"):
        rest = re.sub("^now ", "today ", text[length + link.end() :]) if link else ""
        if not link or not (found := _point(rest, today)):
            return None
        end = found[1]
        if start.first > end.last and not end.relative:  # a year said once holds for both ends
            start = (_point(text[lead.end() :], end.last) or (0, start))[1]
        first, last = min(start.first, end.first), max(start.last, end.last)
        between = When(first, last, "range", start.relative or end.relative, ends=(start, end))
        return len(text) - len(rest) + found[0], between
    first, last = {
        "since": (start.first, today),
        "after": (start.last + _DAY_AFTER, today),
        "before": (date.min, start.first - _DAY_AFTER),
    }.get(lead[1], (date.min, start.last))
    return length, When(first, last, "range", start.relative, ends=(start,) * (lead[1] == "since"))


def _with_both_ends(text: str) -> str:
    """Repeat a month or "week" that is said once for both ends of a span."""
    lead, link = "^(between|from)", f"(and|{_UNTIL})"
    text = re.sub(rf"{lead} {_DAY} {link} {_DAY} {_MONTH} ", r"\1 \2 \5 \3 \4 \5 ", text)
    if re.match(rf"{lead} {_MONTH} {_DAY} {link} {_DAY} (?!{_MONTH} |of )", text):
        return re.sub(rf"{lead} {_MONTH} {_DAY} {link} ", r"\1 \2 \3 \4 \2 ", text)
    return re.sub(rf"{lead} weeks? (\d\d?) {link} (\d\d?) (?!{_MONTH} )", r"\1 week \2 \3 week \4 ", text)


def _point(text: str, today: date) -> tuple[int, When] | None:
    def newest(make: Callable[[int], When], year: str | None) -> When:
        """Without a year, the last such time that has begun."""
        if year:
            return make(int(year))
        with suppress(ValueError):  # not every year has a week 53 or a 29 February
            if (this := make(today.year)).first <= today:
                return this
        return make(today.year - 1)

    def on(day: str, month: str, year: str | None) -> When:
        return newest(lambda each: _around(date(each, _month(month), int(day)), "day"), year)

    def in_figures(one: str, other: str, year: str | None) -> When:
        """25/12 and 12/25 are the same day, but 3/4 could be either of two."""
        month, day = sorted((int(one), int(other)))
        if month != day <= 12:
            raise ValueError("day and month could be swapped")
        return newest(lambda each: _around(date(each, month, day), "day"), year)

    def week(number: str, year: str | None) -> When:
        return newest(lambda each: _around(date.fromisocalendar(each, int(number), 1), "week"), year)

    def part(unit: str, month: int, year: str | None) -> When:
        return newest(lambda each: _around(date(each, month, 1), unit), year)

    def ago(count: int, unit: str) -> When:
        return replace(_around(_back(today, count, unit), unit), relative=True)

    def past(count: int, unit: str) -> When:
        kind = "day" if (count, unit) == (1, "day") else "range"
        return When(_back(today, count, unit), today - _DAY_AFTER, kind, True, unit)

    forms: list[tuple[str, Callable[..., When]]] = [
        (r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", lambda *parts: _around(date(*map(int, parts)), "day")),
        (r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", in_figures),
        (r"(\d\d?)/(\d\d?)()", in_figures),
        (r"(?:week )?(\d{4})[- ]w(\d\d?)", lambda year, number: week(number, year)),
        (rf"(?:(?:calendar |iso )?week |c?w|cw |wk)(\d\d?){_YEAR}", week),
        (r"(\d{4})[- ]q([1-4])", lambda year, number: part("quarter", 3 * int(number), year)),
        (rf"q([1-4]){_YEAR}", lambda number, year: part("quarter", 3 * int(number), year)),
        (r"(\d{4})-(\d\d)", lambda year, month: part("month", int(month), year)),
        (rf"{_DAY} (?:of )?{_MONTH}{_YEAR}", on),
        (rf"{_MONTH} (?:the )?{_DAY}{_YEAR}", lambda month, day, year: on(day, month, year)),
        (rf"{_MONTH}{_YEAR}", lambda month, year: part("month", _month(month), year)),
        (r"(20\d\d)", lambda year: part("year", 1, year)),
        ("day before yesterday", lambda: ago(2, "day")),
        ("yesterday", lambda: ago(1, "day")),
        ("today", lambda: ago(0, "day")),
        (rf"(\d+|a) (?:{_UNIT}|night)s? ago", lambda count, unit: ago(_count(count), unit or "day")),
        (f"{_UNIT} before last", lambda unit: ago(2, unit)),
        (
            rf"(?:last|past|previous|latest|most recent) ([1-9]\d*) {_UNIT}s?",
            lambda n, unit: past(int(n), unit),
        ),
        ("(?:last|past) fortnight", lambda: past(14, "day")),
        (f"past {_UNIT}", lambda unit: past(1, unit)),
        (f"(?:last|previous) {_UNIT}", lambda unit: ago(1, unit)),
        (f"(?:this|current) {_UNIT}", lambda unit: ago(0, unit)),
        (
            f"(?:last )?({'|'.join(_WEEKDAYS)})",
            lambda name: ago((today.weekday() - _WEEKDAYS.index(name)) % 7 or 7, "day"),
        ),
    ]
    lead = re.match("week (of|starting|beginning|commencing|ending) (on |the )?", text)
    if lead and (found := _point(text[lead.end() :], today)) and found[1].kind == "day":
        day = found[1].first
        first = day - timedelta({"of": day.weekday(), "ending": 6}.get(lead[1], 0))
        kind = "range" if first.weekday() else "week"
        return lead.end() + found[0], When(first, first + timedelta(6), kind, found[1].relative)
    lead = re.match(f"({'|'.join(_WEEKDAYS)}) (?:, |the )?", text)
    found = lead and _point(text[lead.end() :], today)
    if lead and found and found[1].kind == "day" and _WEEKDAYS[found[1].first.weekday()] == lead[1]:
        return lead.end() + found[0], found[1]
    for pattern, make in forms:
        if match := re.match(f"{pattern} ", text):
            return match.end(), make(*match.groups())
    return None


def _count(word: str) -> int:
    return 1 if word == "a" else int(word)


def _month(name: str) -> int:
    return [month[:3] for month in _MONTHS].index(name[:3]) + 1


def _back(day: date, count: int, unit: str) -> date:
    if unit in _DAYS_IN:
        return day - timedelta(count * _DAYS_IN[unit])
    year, month = divmod(day.year * 12 + day.month - 1 - count * _MONTHS_IN[unit], 12)
    start = date(year, month + 1, 1)
    return min(start + timedelta(day.day - 1), (start + timedelta(31)).replace(day=1) - _DAY_AFTER)


def _around(day: date, unit: str) -> When:
    """The calendar day, week, month, quarter or year that holds a day."""
    if unit in _DAYS_IN:
        first = day - timedelta(day.weekday() % _DAYS_IN[unit])
    else:
        first = day.replace(month=day.month - (day.month - 1) % _MONTHS_IN[unit], day=1)
    return When(first, _back(first, -1, unit) - _DAY_AFTER, unit)
