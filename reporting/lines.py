"""The page's own small charts: sparklines, an alert's span of days, and measures by period."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from math import ceil, floor, log10

from markupsafe import Markup, escape

Values = Sequence[float | None]

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 480, 200, 46, 8, 176
_MOST_TICKS, _MOST_DOTS = 5, 40
_THINNEST = 0.025


def sparkline(values: Values, least_top: float) -> Markup:
    """Bars from zero to the largest value, or to `least_top`, so that noise looks flat. A gap stays empty."""
    top = max([least_top, *filter(None, values)])
    bars = "".join(
        f"M{at} 20v-{1 + round(19 * value / top)}" for at, value in enumerate(values) if value is not None
    )
    box = f"-.5 0 {max(len(values), 8)} 20"
    return Markup(f'<svg class=spark viewBox="{box}" preserveAspectRatio=none><path d="{bars}"/></svg>')


def span(since: date | None, ended: bool, first: date, last: date) -> Markup:
    """On a line from `first` to `last`, the days since an alert began, or only its start if it has ended."""
    if since is None:
        return Markup()
    start = min((since - first).days / ((last - first).days + 1), 1 - _THINNEST)
    bar = f'<rect x="{start:.1%}" width="{_THINNEST if ended else 1 - start:.1%}" height="100%"/>'
    return Markup(f"<svg class=span aria-hidden=true>{bar}</svg>")


@dataclass(frozen=True)
class Line:
    name: str
    style: str  # a class of the style sheet, which gives each its own colour and dashes
    values: Values
    low: Values = ()
    high: Values = ()


@dataclass(frozen=True)
class LineChart:
    title: str
    lines: list[Line]
    svg: Markup


def line_chart(title: str, periods: Sequence[str], lines: list[Line], *, rate: bool) -> LineChart | None:
    """None if no period has a value."""
    lines = [line for line in lines if any(value is not None for value in line.values)]
    if all(line.style == "benchmark" for line in lines):
        return None
    ticks = _ticks([v for line in lines for v in (*line.values, *line.low, *line.high) if v is not None])
    xs = [_LEFT + (at + 0.5) * (_WIDTH - _LEFT) / len(periods) for at in range(len(periods))]

    def y(value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (value - ticks[0]) / (ticks[-1] - ticks[0])

    parts = []
    for tick in ticks:
        label = f"{tick * 100:.4g}%" if rate else f"{tick:.2f}"
        parts.append(f'<path class=rule d="M{_LEFT} {y(tick):.0f}H{_WIDTH}"/>')
        parts.append(f"<text class=y x={_LEFT - 6} y={y(tick) + 4:.0f}>{label}</text>")
    every = ceil(len(periods) / _MOST_TICKS)
    for x, period in list(zip(xs, periods, strict=True))[::every]:
        parts.append(f"<text x={min(x, _WIDTH - 34):.0f} y={_HEIGHT - 6}>{escape(period)}</text>")
    for line in lines:
        points = [None if v is None else f"{x:.1f} {y(v):.1f}" for x, v in zip(xs, line.values, strict=True)]
        path = "".join("M" + "L".join(filter(None, run)) for known, run in groupby(points, bool) if known)
        dots = "".join(f"M{point}h0" for point in points if point)
        ranges = zip(xs, line.low, line.high, strict=False)
        bars = "".join(
            f"M{x:.1f} {y(a):.1f}V{y(b):.1f}" for x, a, b in ranges if a is not None and b is not None
        )
        size = "dots" if len(periods) <= _MOST_DOTS else "dots small"
        parts.append(
            f'<g class={line.style}><path class=interval d="{bars}"/><path class=line d="{path}"/>'
            f'<path class="{size}" d="{dots}"/></g>'
        )
    opening = (
        f'<svg class=lines viewBox="0 0 {_WIDTH} {_HEIGHT}" role=img aria-label="{escape(title)} by period">'
    )
    return LineChart(title, lines, Markup(f"{opening}{''.join(parts)}</svg>"))


def _ticks(values: list[float]) -> list[float]:
    """Round values around the data, a hundredth apart at least, so that noise does not fill the chart."""
    low, high = max(min(values) - 0.01, 0), min(max(values) + 0.01, 1)
    least = max((high - low) / _MOST_TICKS, 0.01)
    step = next(size for each in (1, 2, 5, 10) if (size := each * 10.0 ** floor(log10(least))) >= least)
    return [step * at for at in range(floor(low / step), ceil(high / step) + 1)]
