"""Dates in prose, in the spellings that people use."""

import re
from collections.abc import Iterator
from datetime import date

# What a spelling says, such as {("month", 8), ("day", 3)}. It is true of a date that has all those parts.
Parts = frozenset[tuple[str, int]]

# Spelled out, because the names in `calendar` follow the locale.
_MONTHS = """january february march april may june july august september october november
    december""".split()  # noqa: SIM905
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_ORDINALS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
    fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth""".split()  # noqa: SIM905
_ORDINALS += [*(f"twenty-{ordinal}" for ordinal in _ORDINALS[:9]), "thirtieth", "thirty-first"]

_ORDINAL = "|".join(ordinal.replace("-", "[- ]") for ordinal in _ORDINALS)
_NO_MORE_NUMBER = r"(?![.,]?\d|\s?%|\s?per\s?cent)"
_DAY = rf"(?:\d\d?(?:st|nd|rd|th)?|{_ORDINAL})\b{_NO_MORE_NUMBER}"
_MONTH = "|".join([*_MONTHS, "sept", *(month[:3] for month in _MONTHS)])
_PIECES = {
    "year": rf"(?P<year>\d{{4}})(?!\d){_NO_MORE_NUMBER}",
    "day": rf"(?P<day>{_DAY})",
    "until": rf"(?:(?:\s?[-–]\s?| to | and )(?P<until>{_DAY}))?",
    "month": rf"(?P<month>{_MONTH})\b(?! (?:be|have|not)\b)",
    "capital": rf"(?-i:(?=[A-Z]))(?P<month>{_MONTH})\b",
}
# Fuller spellings first: each one hides what it has read from those after it.
_SPELLINGS = [
    re.compile(r"(?<!\w)(?<!\d[.,])" + spelling.format(**_PIECES) + r"(?!\w)", re.IGNORECASE)
    for spelling in (
        r"(?P<year>\d\d\d\d)(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)(?:T[\d:]+Z?)?",
        r"(?P<one>\d\d?)(?P<gap>[-/.])(?P<other>\d\d?)(?P=gap)(?P<year>\d\d\d\d|\d\d)(?![.,]\d)",
        r"(?P<year>20\d\d)(?P<month>0\d|1[012])(?P<day>[0-3]\d)",
        r"{year}[- ]?W(?P<week>\d\d?)",
        r"{year}[- ]?Q(?P<quarter>\d)",
        r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)(?![.,]\d)",
        r"(?P<month>\d\d?)/{year}",
        r"(?:week\s|W)(?P<week>\d\d?)(?![.,]\d)(?:(?:,| of)? {year})?",
        r"Q(?P<quarter>\d)(?:(?: of)?[ /-]{year})?",
        r"(?P<quarter>first|second|third|fourth) quarter(?:(?: of)? {year})?",
        r"(?P<day>\d\d?)-{month}-(?P<year>\d\d\d\d|\d\d)",
        r"{day}{until}\.?(?: of)?\s{month}(?:\.?,?\s{year})?",
        r"{month}\.?\s(?:the )?{day}{until}(?:,?\s{year})?",
        r"{month}\.?(?:,| of)?[\s-]{year}",
        r"(?!May [a-z]+ (?!\d)(?:a|an|the|that)\b){capital}(?! (?:be|have|not)\b)",
        rf"(?P<month>{'|'.join(month for month in _MONTHS if month != 'may')})",
        r"(?<=the )(?P<day>\d\d?)(?:st|nd|rd|th)",
        r"(?:(?<=since )|(?<=on ))(?P<one>\d\d?)/(?P<other>\d\d?)",
        rf"(?P<weekday>{'|'.join(_WEEKDAYS)})s?",
    )
]


def blank(text: str, start: int, end: int, mask: str = "\0") -> str:
    """The text with a stretch hidden, and everything else where it was."""
    return text[:start] + mask * (end - start) + text[end:]


def find_dates(text: str) -> Iterator[tuple[int, int, tuple[Parts, ...]]]:
    """Where each date stands, and its readings: 03/08/2026 has two."""
    for spelling in _SPELLINGS:
        for found in spelling.finditer(text):
            text = blank(text, *found.span())
            parts = {
                name: _part(name, word) for name, word in found.groupdict().items() if word and name != "gap"
            }
            one, other, until = (parts.pop(name, None) for name in ("one", "other", "until"))
            readings = [parts]
            if one is not None and other is not None:
                readings = [parts | {"day": one, "month": other}, parts | {"day": other, "month": one}]
            yield *found.span(), tuple(frozenset(reading.items()) for reading in readings)
            if until is not None:
                yield *found.span(), (frozenset((parts | {"day": until}).items()),)


def implied(parts: Parts) -> Parts:
    """With what follows from them: a day has its week and weekday, a month its quarter."""
    known = dict(parts)
    if "month" in known:
        known["quarter"] = (known["month"] + 2) // 3
    try:
        day = date(known["year"], known["month"], known["day"])
    except (KeyError, ValueError):
        return frozenset(known.items())
    return frozenset((known | {"week": day.isocalendar().week, "weekday": day.isoweekday()}).items())


def _part(name: str, word: str) -> int:
    if digits := re.match(r"\d+", word):
        return int(digits[0]) + (2000 if name == "year" and len(word) == 2 else 0)
    names = {"month": _MONTHS, "weekday": _WEEKDAYS}.get(name, _ORDINALS)
    word = word.lower().replace(" ", "-")
    return next((position for position, full in enumerate(names, 1) if full.startswith(word)), 0)
