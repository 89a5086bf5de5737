"""A feature's bins as SVG, for notebooks and the HTML report. It needs no style sheet and no script."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby, islice
from typing import NamedTuple
from unicodedata import east_asian_width

import polars as pl

from .errors import InputError, suggest
from .legible import format_value, visible

INK, MUTED, RULE, BLUE, PALE = "#18212f", "#5c6675", "#e3e7ed", "#1f5fa8", "#c3cad4"

# Pixels: a row's height, and where the bars and the dots begin and how far they reach.
_WIDTH, _TOP, _ROW = 480, 40, 21
_BARS, _BAR_REACH, _DOTS, _DOT_REACH = 124, 104, 326, 58
_LONGEST_LABEL = 26
_FONTS = "Segoe UI,Roboto,Helvetica,Arial,sans-serif"


class Bin(NamedTuple):
    feature: str
    label: str
    benchmark_share: float | None
    share: float | None
    benchmark_bad_rate: float | None
    bad_rate: float | None


@dataclass(frozen=True, repr=False)
class Chart:
    """Shows itself in a notebook. `svg` can also be saved as a file."""

    svg: str

    def _repr_svg_(self) -> str:
        return self.svg


def plot(bins: pl.DataFrame, feature: str, period: str, segment: str) -> Chart:
    for column, wanted in (("feature", feature), ("period", period), ("segment", segment)):
        known = bins[column].unique()
        if wanted not in known:
            raise InputError(f"The report has no {column} {wanted!r}.{suggest(wanted, known)}")
    charts = bin_charts(bins.filter(feature=feature), period, segment)
    if feature not in charts:
        raise InputError("Segments are crossed with the periods 'all' and 'latest' only.")
    return Chart(charts[feature])


def bin_charts(bins: pl.DataFrame, period: str = "all", segment: str = "all") -> dict[str, str]:
    """For each feature of a `bins` table, one current slice beside the benchmark that it is compared with."""
    now = bins.filter(sample="current", period=period, segment=segment)
    whole = pl.col("status").eq_missing("whole_benchmark")
    then = bins.filter(sample="benchmark").select(
        "feature", "bin", against="segment", benchmark_share="share", benchmark_bad_rate="bad_rate"
    )
    pairs = (
        now.with_columns(against=pl.when(whole).then(pl.lit("all")).otherwise("segment"))
        .join(then, on=["feature", "bin", "against"], how="left", maintain_order="left")
        .filter((pl.col("share") > 0) | (pl.col("benchmark_share") > 0))
        .select(Bin._fields)
    )
    rows = groupby(map(Bin._make, pairs.iter_rows()), lambda each: each.feature)
    return {feature: _draw(list(group)) for feature, group in rows}


def _draw(bins: Sequence[Bin]) -> str:
    shares = [(each.benchmark_share, each.share) for each in bins]
    rates = [(each.benchmark_bad_rate, each.bad_rate) for each in bins]
    middles = range(_TOP + _ROW // 2, _TOP + _ROW * len(bins), _ROW)
    height = _TOP + _ROW * len(bins) + 2
    labelled = any(rate is not None for pair in rates for rate in pair)
    reach = _BAR_REACH if labelled else _WIDTH - _BARS - 92
    rules = "".join(f"M0 {y}.5H{_WIDTH}" for y in range(_TOP - 1, height, _ROW))
    labels = "".join(_label(each.label, y) for each, y in zip(bins, middles, strict=True))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="bins" viewBox="0 0 {_WIDTH} {height}" '
        f'width="{_WIDTH}" height="{height}" font-family="{_FONTS}" font-size="12" '
        f'fill="{INK}" role="img" aria-label="Bins of {_text(bins[0].feature)}">'
        f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/><path d="{rules}" stroke="{RULE}"/>{labels}'
        f"{_bars(shares, middles, reach)}{_dots(rates, middles) if labelled else ''}</svg>"
    )


Pairs = Sequence[tuple[float | None, float | None]]


def _bars(shares: Pairs, middles: range, reach: int) -> str:
    scale = reach / _largest(shares)
    then, now = (
        "".join(
            f"M{_BARS} {y}h{share * scale:.1f}"
            for pair, y in zip(shares, middles, strict=True)
            if (share := pair[at])
        )
        for at in (0, 1)
    )
    return (
        f'<path d="M{_BARS} 29h10{then}" stroke="{PALE}" stroke-width="14"/>'
        f'<path d="M{_BARS + 88} 29h10{now}" stroke="{BLUE}" stroke-width="6"/>'
        + _heading("Share of rows", _BARS)
        + _figures(shares, middles, _BARS + reach + 88)
    )


def _dots(rates: Pairs, middles: range) -> str:
    scale = _DOT_REACH / _largest(rates)
    then, now = (
        "".join(
            f"M{_DOTS + 4 + rate * scale:.1f} {y}h0"
            for pair, y in zip(rates, middles, strict=True)
            if (rate := pair[at]) is not None
        )
        for at in (0, 1)
    )
    return (
        f'<g stroke-linecap="round"><path d="M{_DOTS + 5} 29h0{then}" stroke="{PALE}" stroke-width="12"/>'
        f'<path d="M{_DOTS + 93} 29h0{now}" stroke="{BLUE}" stroke-width="6"/></g>'
        + _heading("Bad rate", _DOTS)
        + _figures(rates, middles, _WIDTH - 1)
    )


def _largest(pairs: Pairs) -> float:
    return max(value or 0 for pair in pairs for value in pair) or 1


def _heading(title: str, x: int) -> str:
    return (
        f'<text x="{x}" y="14" font-weight="600">{title}</text><g fill="{MUTED}">'
        f'<text x="{x + 14}" y="33">benchmark</text><text x="{x + 101}" y="33">current</text></g>'
    )


def _figures(pairs: Pairs, middles: Iterable[int], right: int) -> str:
    then, now = (
        "".join(
            f'<text x="{x}" y="{y + 4}">{format_value(pair[at], rate=True)}</text>'
            for pair, y in zip(pairs, middles, strict=True)
        )
        for at, x in enumerate((right - 43, right))
    )
    return f'<g text-anchor="end" font-size="11"><g fill="{MUTED}">{then}</g><g fill="{BLUE}">{now}</g></g>'


def _label(label: str, y: int) -> str:
    """A label that is too wide is squeezed and, past a point, cut in the middle: ends tell most apart."""
    shown, fit = _text(label), ""
    if len(label) > _LONGEST_LABEL:
        shown = f"{_text(label[:14])}…{_text(label[-10:])}<title>{shown}</title>"
    pixels = (12 if east_asian_width(each) in "WF" else 8.5 if each.isupper() else 6 for each in label)
    if sum(islice(pixels, _LONGEST_LABEL)) > _BARS - 4:
        fit = f' textLength="{_BARS - 4}" lengthAdjust="spacingAndGlyphs"'
    return f'<text y="{y + 4}"{fit}>{shown}</text>'


def _text(text: str) -> str:
    return escape(visible(text))
