"""An answer, and its text. Code writes the text from the rows, so it holds no figure of a model's."""

import re
from dataclasses import dataclass, field
from typing import Any

from .relations import RATES

_ROWS_IN_TEXT = 5
_UNSPOKEN = ("report_id", "bin", "author")


@dataclass(frozen=True)
class Answer:
    """With no answer there are no rows, `sql` is None and the scores are 0. Switched off, they are None."""

    text: str
    rows: list[dict[str, Any]] = field(default_factory=list)
    sql: str | None = None
    source: str = "none"  # certified, reused, compiled, generated; or tools, for a new computation
    sql_confidence: float | None = 0
    confidence: float | None = 0
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    capped: bool = False
    plan: str = ""


def describe(title: str, rows: list[dict[str, Any]], if_empty: str) -> str:
    """The question as it was read, then the first rows in words."""
    title = re.sub(r"\b(psi|auc|iv|ks)\b", lambda found: found[0].upper(), title)
    title = title[0].upper() + title[1:]
    if not rows:
        return f"{title}. {if_empty}"
    lines = list(dict.fromkeys(_sentence(row) for row in rows[:_ROWS_IN_TEXT]))
    more = [f"… and {len(rows) - _ROWS_IN_TEXT:,} more rows."] * (len(rows) > _ROWS_IN_TEXT)
    return "\n".join([f"{title}:", *lines, *more])


def _sentence(row: dict[str, Any]) -> str:
    cells = [
        _cell(name, value)
        for name, value in row.items()
        if name not in _UNSPOKEN and value != "all" and (name, value) != ("risk_status", "ok")
    ]
    return "- " + ", ".join(cells)


def _cell(name: str, value: Any) -> str:
    if value is None:
        return f"no {name}"
    if isinstance(value, bool):
        return name if value else f"not {name}"
    if isinstance(value, float):
        return f"{name} {value:.1%}" if name in RATES else f"{name} {value:,.{4 if abs(value) < 100 else 1}f}"
    plain = name in (
        "monitor",
        "feature",
        "segment",
        "day",
        "period",
        "severity",
        "message",
        "detail",
        "text",
        "title",
    )
    return str(value) if plain else f"{name} {value}"
