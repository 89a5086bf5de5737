"""What the rules have found, before false discoveries are weeded out."""

from dataclasses import dataclass, field
from datetime import date

# An open alert stays until its effect is this far under the threshold, so that it does not flap.
CLEARING_MARGIN = 0.8
# ... or until chance explains it this well.
CLEARING_P = 0.05


@dataclass(frozen=True)
class Cause:
    cause: str
    detail: str
    share: float | None = None


@dataclass
class Candidate:
    """A row of `alerts` to be, if its test survives."""

    rule: str
    feature: str | None
    severity: str
    message: str
    value: float | None = None
    benchmark_value: float | None = None
    threshold: float | None = None
    p_value: float | None = None  # already multiplied by the number of looks that the rule took
    since: date | None = None
    period: str = "all"
    segment: str = "all"
    causes: list[Cause] = field(default_factory=list)
    aside: str = ""  # what to say of it under another alert about the same problem


@dataclass
class Evidence:
    open_alerts: frozenset[tuple[str, str | None]]
    candidates: list[Candidate] = field(default_factory=list)
    tests: int = 0  # one for each statistical rule tried on a feature or on the table
    notes: list[str] = field(default_factory=list)

    def is_open(self, rule: str, feature: str | None) -> bool:
        return (rule, feature) in self.open_alerts

    def bar(self, rule: str, feature: str | None, threshold: float) -> float:
        """Count a test, and give the effect that it must show."""
        self.tests += 1
        return threshold * (CLEARING_MARGIN if self.is_open(rule, feature) else 1) - 1e-12

    def add(self, candidate: Candidate) -> None:
        self.candidates.append(candidate)


def grade(effect: float, warning: float, critical: float) -> tuple[str, float]:
    """The severity of an effect, and the threshold that goes with it."""
    return ("critical", critical) if effect >= critical - 1e-12 else ("warning", warning)
