"""The numbers and dates in prose, and whether a known value bears one out at the precision shown."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise
from typing import Any

from ..compute.tables import TABLES
from .spelled_dates import Parts, blank, find_dates, implied

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_WORDS = {word: n for n, word in enumerate(_SMALL)} | {word: 20 + 10 * n for n, word in enumerate(_TENS)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SUFFIXES = _SCALES | {"k": 10**3, "m": 10**6, "bn": 10**9}
_FRACTIONS = {"half": 2, "third": 3, "quarter": 4, "fifth": 5, "tenth": 10}
_MULTIPLES = {"twice": 2, "doubl": 2, "tripl": 3, "trebl": 3, "quadrupl": 4, "halv": 0.5}

_WORD = rf"(?:{'|'.join(sorted([*_WORDS, *_SCALES], key=len, reverse=True))})"
_SIGN = r"(?P<sign>(?<![\w%)\]\0])[-−–+](?=[$€£]?[\d.])[$€£]?|\b(?:minus|negative)\s)?"
_UNIT = r"""(?:[\s-]?(?:(?P<percent>[%％]|per\s?cent(?:age[\s-]points?)?\b|pct\b|pp\b)
    |(?P<points>(?:points?|pts)\b)|(?P<basis>basis\spoints?\b|bps?\b)|(?P<times>times\b|fold\b|x\b|×)))?"""
_DIGITS = re.compile(
    rf"""{_SIGN}(?:(?<![\w.])|(?<=[a-z])(?=\d+(?:\.\d|%))|(?<=[a-z]\.)|(?<=\.\.))
    (?P<digits>[1-9]\d{{0,2}}(?:[,\u202f\u00a0]\d{{3}})+(?!\d)(?:\.\d+)?|\d+(?:[.,]\d+)?|\.\d+)
    (?:e(?P<exponent>[-−+]?\d{{1,3}})(?!\d))?(?:\s?(?P<scale>{"|".join(_SUFFIXES)})\b)?{_UNIT}""",
    re.IGNORECASE | re.VERBOSE,
)
_SPELLED = re.compile(
    rf"""{_SIGN}\b(?P<words>{_WORD}(?:(?:[\s-]|(?<=hundred)\sand\s){_WORD})*)(?:\spoint(?P<decimals>(?:\s{_WORD})+))?
    (?:\b|(?=fold)){_UNIT}""",
    re.IGNORECASE | re.VERBOSE,
)
_FRACTION = re.compile(
    rf"""(?<!first\s)(?<!second\s)\b(?:(?P<count>a|{"|".join(_SMALL[1:10])})[\s-]
    (?P<part>third|quarter|fifth|tenth)s?(?=\sof\b|\s*[.,;]|$)|half(?![\s-]year)\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_MULTIPLE = re.compile(rf"\b({'|'.join(_MULTIPLES)})(?:e|ed|es|ing)?\b(?!-| check)", re.IGNORECASE)
_VAGUE = re.compile(r"\b(?:dozens|hundreds|thousands|millions|billions|yesterday)\b", re.IGNORECASE)
_COUNTED = re.compile(r"\s(?:in|out of|(?:\w+ )?(?:row|day|week|month|alert|feature|bad)s?)\b", re.IGNORECASE)
_LIST_ITEM = re.compile(r"(?m)^[ \t]*(\d\d?)[.)](?=\s)")
_NOT_FIGURES = re.compile(rf"\b(?:{'|'.join(TABLES)})\[[\d-]+\]")

FALL = r"fell|fall\w*|down|de(?:creas|clin)\w+|drop\w*|los[est]\w*|lower\w*|costs?"

_PLAIN_COLUMNS = {
    name
    for table in TABLES.values()
    for name, column in table.columns.items()
    if column.type != "rate" and not re.search("auc|gini|^ks$|value$|threshold", name)
} | {"p_value"}


@dataclass(frozen=True)
class Amount:
    value: float
    step: float = 0.0  # the unit of the last digit shown; 0 for an exact value
    share: bool | None = False  # whether it is, or may be read as, a percentage; None for not known


@dataclass(frozen=True)
class Figure:
    """A number or date, with its readings: 2026 is a year or a count, "dozens" has none."""

    start: int = 0
    end: int = 0
    amounts: tuple[Amount, ...] = ()
    dates: tuple[Parts, ...] = ()
    signed: bool = False
    times: bool = False  # a multiple, such as "doubled"

    def agrees_with(self, fact: "Figure", *, either_sign: bool = False) -> bool:
        if any(reading <= known for reading in self.dates for known in fact.dates):
            return True
        return (fact.times or not self.times) and any(
            _rounds_to(replace(known, value=-known.value) if flip else known, shown)
            for shown in self.amounts
            for known in fact.amounts
            for flip in {False, either_sign and not self.signed}
        )


def _rounds_to(known: Amount, shown: Amount) -> bool:
    if shown.share and known.share is False:
        return False
    if shown.step < known.step * 0.99 and shown.value != known.value:
        return False
    # "0" and "1" are no fair way to say 0.4 and 0.6.
    loose = shown.step == 1 and abs(shown.value) <= 1
    return abs(known.value - shown.value) <= shown.step * (0.05 if loose else 0.5) * (1 + 1e-9)


def hide(text: str, names: Iterable[str]) -> str:
    """Blank those names that hold both letters and digits, such as `pd_12m` or `36 months`."""
    lowered = text.lower()
    for name in sorted(set(names), key=len, reverse=True):
        if name.lower() in lowered and re.search(r"\d", name) and re.search(r"[^\W\d]", name):
            pattern = rf"(?<!\w)(?<!\d[.,]){re.escape(name)}(?!\w|[.,]\d)"
            text = re.sub(pattern, lambda found: "\0" * len(found[0]), text, flags=re.IGNORECASE)
    return text


def read_figures(text: str) -> list[Figure]:
    text = _NOT_FIGURES.sub(lambda found: "\0" * len(found[0]), re.sub("[‐‑]", "-", text))
    last = 0
    for item in _LIST_ITEM.finditer(text):  # a list counts up from 1: any other number is a figure
        if int(item[1]) in (1, last + 1):
            text, last = blank(text, *item.span()), int(item[1])
    figures = [Figure(start, end, dates=readings) for start, end, readings in find_dates(text)]
    hidden = 0
    for read in (_digits, _fractions, _spelled, _multiples):
        for figure in figures[hidden:]:
            text = blank(text, figure.start, figure.end)
        hidden = len(figures)
        figures += read(text)
    figures.sort(key=lambda figure: figure.start)
    for index, (low, high) in enumerate(pairwise(figures)):  # in "from 2 to 30%", both are percentages
        is_range = re.fullmatch(r" to |\s?[-–]\s?", text[low.end : high.start])
        if (
            is_range
            and len(low.amounts) == 1
            and high.amounts
            and high.amounts[0].share
            and not low.amounts[0].share
        ):
            as_share = Amount(low.amounts[0].value / 100, low.amounts[0].step / 100, True)
            figures[index] = replace(low, amounts=(as_share, *low.amounts))
    return figures


def facts_of(column: str, value: Any) -> list[Figure]:
    """The figures that one value bears out: itself or, for text, those that it holds."""
    if isinstance(value, str | date):
        return [
            replace(figure, dates=tuple(map(implied, figure.dates))) for figure in read_figures(str(value))
        ]
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        return []
    share = False if isinstance(value, int) or column in _PLAIN_COLUMNS else None
    return [Figure(amounts=(Amount(value, 0.0, share),), times=column == "lift")]


def _digits(text: str) -> Iterator[Figure]:
    for found in _DIGITS.finditer(text):
        digits = re.sub(r"\s", ",", found["digits"])
        grouped = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", digits)
        digits = digits.replace(",", "" if grouped else ".")
        scale = float(f"1e{(found['exponent'] or '0').replace('−', '-')}")
        scale *= _SUFFIXES.get((found["scale"] or "").lower(), 1)
        figure = _figure(found, float(digits) * scale, 10.0 ** -len(digits.partition(".")[2]) * scale)
        if re.fullmatch(r"(19|20)\d\d", found[0]):
            figure = replace(figure, dates=(frozenset({("year", int(digits))}),))
        yield figure
    for position, character in enumerate(text):
        if unicodedata.category(character) in ("No", "Nl") and character != "²":  # such as ½
            yield Figure(position, position + 1)


def _spelled(text: str) -> Iterator[Figure]:
    for found in _SPELLED.finditer(text):
        # Alone, "one" is mostly a pronoun, and "zero" names a value.
        word = found[0].lower()
        if word == "one" and not _COUNTED.match(text, found.end()):
            continue
        if word == "zero" and re.match(r"[\s-](rate|share|values?)\b", text[found.end() :]):
            continue
        total, group, step = 0.0, 0.0, 1.0
        for word in re.findall(_WORD, found["words"].lower()):
            step = _SCALES.get(word, 1)
            if step >= 1000:
                total, group = total + (group or 1) * step, 0
            else:
                group = (group or 1) * step if word in _SCALES else group + _WORDS.get(word, 0)
        for word in (found["decimals"] or "").lower().split():
            step /= 10
            group += _WORDS.get(word, 0) * step
        yield _figure(found, total + group, step)


def _fractions(text: str) -> Iterator[Figure]:
    for found in _FRACTION.finditer(text):
        share = _WORDS.get((found["count"] or "").lower(), 1) / _FRACTIONS.get(
            (found["part"] or "").lower(), 2
        )
        yield Figure(*found.span(), (Amount(share, 0.05, True),))


def _multiples(text: str) -> Iterator[Figure]:
    for found in _MULTIPLE.finditer(text):
        yield Figure(*found.span(), (Amount(_MULTIPLES.get(found[1].lower(), 0), 0.2),), times=True)
    for found in _VAGUE.finditer(text):
        yield Figure(*found.span())


def _figure(found: re.Match[str], value: float, step: float) -> Figure:
    if found["sign"] and not found["sign"].startswith("+"):
        value = -value
    per = 10_000 if found["basis"] else 100
    as_share, as_is = Amount(value / per, step / per, True), Amount(value, step)
    amounts = (
        (as_share,)
        if found["percent"] or found["basis"]
        else (as_is, as_share)
        if found["points"]
        else (as_is,)
    )
    return Figure(*found.span(), amounts, signed=bool(found["sign"]), times=bool(found["times"]))


def says_fall(before: str) -> bool:
    """Whether the words before a figure give its sign: "fell by 3" is true of −3."""
    return bool(re.search(rf"\b(?:{FALL})(?:\s+(?!to\b|from\b)\w+){{0,4}}\s*$", before[-80:], re.IGNORECASE))
