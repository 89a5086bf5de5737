"""Numbers, dates and lists as alerts and findings write them."""

from collections.abc import Sequence

from ..dates import to_date

_LONGEST_VALUE = 60


def percent(rate: float) -> str:
    return f"{rate:.2%}" if 0 < rate < 0.001 else f"{rate:.1%}".replace(".0%", "%")


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def quoted(value: str) -> str:
    return f'"{value if len(value) <= _LONGEST_VALUE else value[: _LONGEST_VALUE - 1] + "…"}"'


def value_range(label: str) -> str:
    """A range's label, such as `[1, 5)`, in words."""
    lower, comma, upper = label[1:-1].partition(", ")
    if not comma:
        return "missing values" if label == "(missing)" else f"the value {label}"
    if lower == "-inf":
        return "all values" if upper == "inf" else f"values under {upper}"
    return f"values over {lower}" if upper == "inf" else f"values from {lower} to {upper}"


def listed(items: Sequence[str], most: int = 5) -> str:
    shown = [*items[:most], f"{len(items) - most} more"] if len(items) > most + 1 else list(items)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def when(first: int | None, last: int | None, ongoing: bool, from_the_start: bool = False) -> str:
    """A phrase with a leading space, or nothing where the data has no dates."""
    if first is None or last is None:
        return ""
    if not ongoing:
        return f" on {to_date(first)}" if first == last else f" from {to_date(first)} to {to_date(last)}"
    return f" since {to_date(first)}{' or earlier' if from_the_start else ''}"
