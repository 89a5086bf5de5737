"""What the tools share: finding things by name, and results that shrink to fit."""

from collections.abc import Collection, Sequence
from typing import Any

from pydantic import Field

from ...compute.errors import suggest
from ...compute.report import Report
from ..dispatcher import Context, plain, too_large
from ..messages import to_json
from ..registry import Arguments, ToolError

_NAMES_OFFERED = 30


class OfReport(Arguments):
    report_id: str = Field(description="an id, or latest")


class Paged(Arguments):
    offset: int = Field(0, ge=0)


def check_name(what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        choices = f" Choose from: {', '.join(known) or 'none'}." if len(known) <= _NAMES_OFFERED else ""
        raise ToolError(f"Unknown {what}.{suggest(name, known)}{choices}")


def find_report(report_id: str, context: Context) -> Report:
    """By its id in the session. "latest" is the one that was added last."""
    reports = context.session.reports
    if report_id == "latest" and reports and report_id not in reports:
        return reports[next(reversed(reports))]
    if report_id not in reports:
        loaded = ", ".join(list(reports)[-_NAMES_OFFERED:]) or "none"
        raise ToolError(f"No such report in this session, which has: {loaded}.")
    return reports[report_id]


def fit(items: Sequence[Any], chars: int) -> list[Any]:
    """The leading items whose JSON fits in `chars`."""
    fitting = []
    for item in items:
        item = plain(item)
        chars -= len(to_json(item)) + 1
        if chars < 0:
            break
        fitting.append(item)
    return fitting


def page(
    context: Context, head: dict[str, Any], key: str, items: Sequence[Any], offset: int, total: int
) -> dict[str, Any]:
    """`head`, as many of `items` as fit, and what is left. `items` start at `offset` of `total`."""
    widest = {key: [], "total": total, "remaining": total, "next_offset": max(total, 1000)}
    shown = fit(items, context.max_chars - len(to_json(plain(head | widest))))
    if items and not shown:
        raise too_large(context)
    remaining = max(0, total - offset - len(shown))
    next_offset = offset + len(shown) if remaining else None
    return head | {key: shown, "total": total, "remaining": remaining, "next_offset": next_offset}


def page_of(
    context: Context, head: dict[str, Any], key: str, items: Sequence[Any], offset: int
) -> dict[str, Any]:
    return page(context, head, key, items[offset:], offset, len(items))
