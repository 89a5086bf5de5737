"""What the rules have found, before false discoveries are weeded out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Self

Row = Mapping[str, Any]

# An open alert stays until its effect is this far under the threshold, so that it does not flap.
CLEARING_MARGIN = 0.8
# ... or until chance explains it this well.
CLEARING_P = 0.05
# Beyond doubt, whatever else the run has found.
CONVINCING = 1e-4
# The periods of a problem that goes on. One that is over has the calendar period in which it began.
LASTING = ("all", "latest")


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
    message: str
    value: float | None = None
    benchmark_value: float | None = None
    p_value: float | None = None  # already multiplied by the number of looks that the rule took
    since: date | None = None
    severity: str = "warning"
    threshold: float | None = None
    nearly_critical: bool = False  # enough for an alert that is critical to stay so
    period: str = "all"
    segment: str = "all"
    clipped: bool = False  # it was there on the window's first day, so it may be older than `since`
    causes: list[Cause] = field(default_factory=list)
    aside: str = ""  # what to say of it under another alert about the same problem

    def graded(self, effect: float, warning: float, critical: float) -> Self:
        reached = effect >= critical - 1e-12
        self.severity, self.threshold = ("critical", critical) if reached else ("warning", warning)
        self.nearly_critical = effect >= CLEARING_MARGIN * critical
        return self


@dataclass
class Evidence:
    open_alerts: frozenset[tuple[str, str | None]]
    candidates: list[Candidate] = field(default_factory=list)
    tests: int = 0  # one for each statistical rule tried on a feature or on the table
    notes: list[str] = field(default_factory=list)
    # The volume rule waits for the verdict, which has its alert of the previous report.
    judge_volume: Callable[[Row | None], Candidate | None] | None = None

    def is_open(self, rule: str, feature: str | None) -> bool:
        return (rule, feature) in self.open_alerts

    def bar(self, rule: str, feature: str | None, threshold: float) -> float:
        """Count a test, and give the effect that it must show."""
        self.tests += 1
        return threshold * (CLEARING_MARGIN if self.is_open(rule, feature) else 1) - 1e-12

    def add(self, candidate: Candidate) -> None:
        self.candidates.append(candidate)
