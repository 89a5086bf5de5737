"""Values as people read them, in a terminal, a page or a ticket alike."""

import re
from typing import Any

# Control codes, the marks that reverse the direction of the text around them, and what XML forbids.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Text whose control codes are shown instead of obeyed."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def format_value(value: Any, *, rate: bool = False, digits: int = 4) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.1%}" if rate else f"{value:.{digits}f}" if abs(value) < 100 else f"{value:,.1f}"
    return str(value)


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"
