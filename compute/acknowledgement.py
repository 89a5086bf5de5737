"""A person's acceptance of a known alert."""

from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True)
class Acknowledgement:
    """It covers one alert up to and including `until`, for as long as it is no worse than was accepted."""

    rule: str
    feature: str | None
    severity: str
    value: float | None
    who: str
    reason: str
    until: date
