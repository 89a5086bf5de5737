"""Marking the figures of an answer that no tool returned."""

from collections.abc import Iterator
from typing import Any

from .figures import facts_of, hide, read_figures, says_fall

MARK = " [unverified]"

_LONGEST_NAME = 80
_BOOKKEEPING = {"report_id", "earlier_id", "dataset_id", "benchmark_id", "next_offset", "ref"}


def mark_unverified(text: str, returned: list[Any]) -> tuple[str, tuple[str, ...]]:
    """The text with a mark after each figure that nothing in `returned` bears out, and those figures."""
    if not read_figures(text):
        return text, ()
    values = {pair for data in returned for pair in _values("", data)}
    names = [value for _, value in values if isinstance(value, str) and len(value) <= _LONGEST_NAME]
    names += [name.replace("_", " ") for name in names]
    facts = {fact for key, value in values if key not in _BOOKKEEPING for fact in facts_of(key, value)}
    spans = {
        (figure.start, figure.end)
        for figure in read_figures(hide(text, names))
        for falling in [says_fall(text[: figure.start])]
        if not any(figure.agrees_with(fact, either_sign=falling) for fact in facts)
    }
    unverified = tuple(text[start:end] for start, end in sorted(spans))
    for _, end in sorted(spans, reverse=True):
        text = text[:end] + MARK + text[end:]
    return text, unverified


def _values(key: str, data: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict):
        for name, member in data.items():
            yield "ref", name
            yield from _values(name, member)
    elif isinstance(data, list):
        yield key, len(data)
        for member in data:
            yield from _values(key, member)
    else:
        yield key, data
