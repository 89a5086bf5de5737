"""Two scores that disclose how an answer came about. They are judgements, and nothing depends on them."""

from dataclasses import dataclass
from math import prod

BANDS = {
    "certified": (0.95, 0.99),
    "reused": (0.88, 0.94),
    "compiled": (0.70, 0.87),
    "generated": (0.05, 0.69),
}
_LEAST_PRODUCT = 0.25


@dataclass(frozen=True)
class Provenance:
    """What happened on the way to an answer."""

    source: str
    filled_in: tuple[str, ...] = ()  # the parts of the question that only the model could read
    checked_itself: bool = False
    from_fallback: bool = False
    close_example: bool = False
    votes: tuple[int, int] = (1, 1)  # the winner's, and the candidates
    retries_ran_out: bool = False
    rules_failed: bool = False
    no_rows: bool = False
    timed_out: bool = False
    stalled: bool = False
    capped: bool = False
    revisions: int = 0
    revisions_of_meaning: int = 0


def score(how: Provenance) -> tuple[float, float, list[str]]:
    """The SQL's score, the result's, and the reason for each step."""
    low, high = BANDS[how.source]
    adjustments = [(-0.05, f"the model had to fill in {part!r}") for part in how.filled_in]
    adjustments += [(0.10, "it passed its own rule check")] * how.checked_itself
    adjustments += [(-0.10, "the SQL came from the fallback")] * how.from_fallback
    adjustments += [(0.05, "an example matches closely")] * how.close_example
    won, candidates = how.votes
    factors = [
        (factor, reason)
        for times, factor, reason in [
            (won < candidates, won / candidates, f"{won} of {candidates} candidates gave this result"),
            (how.retries_ran_out, 0.5, "the retries ran out"),
            (how.rules_failed, 0.5, "the rules failed"),
            (how.no_rows, 0.7, "no rows"),
            (how.timed_out, 0.7, "a timeout"),
            (how.stalled, 0.8, "stopped without progress"),
            (how.capped, 0.85, "the rows were capped"),
            (how.revisions, 0.9, "a revision"),
            (how.revisions_of_meaning, 0.9, "a revision changed the meaning"),
        ]
        for _ in range(times)
    ]
    start, product = (low + high) / 2, prod(factor for factor, _ in factors)
    of_sql = min(max(start + sum(change for change, _ in adjustments), low), high)
    reasons = [
        f"{start:.3g}: {how.source} SQL, whose band is {low:.2f} to {high:.2f}",
        *(f"{change:+.2f}: {reason}" for change, reason in adjustments),
        *(f"×{factor:.2f}: {reason}" for factor, reason in factors),
        *[f"the factors together count as {_LEAST_PRODUCT}"] * (product < _LEAST_PRODUCT),
    ]
    return round(of_sql, 6), round(of_sql * max(product, _LEAST_PRODUCT), 6), reasons
