"""Several candidates write SQL at once, and vote by their results."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from ..dispatcher import Context
from ..messages import to_json
from .candidates import Candidate
from .packing import Briefing
from .queries import Queries

_CANDIDATES = {"simple": 1, "medium": 3, "hard": 3}


def generate(briefing: Briefing, queries: Queries, context: Context) -> Candidate:
    """The winning candidate, with its share of the votes. It has no result if none of them had one."""
    size = _CANDIDATES[briefing.difficulty]

    def ballot(note: str) -> list[list[Candidate]]:
        candidates = [Candidate(briefing, queries, context, number + 1, note) for number in range(size)]
        pool = ThreadPoolExecutor(size)
        try:
            return tally(list(pool.map(Candidate.write, candidates))) or [candidates[:1]]
        finally:
            pool.shutdown(wait=False)

    camps = ballot("")
    if len(camps) > 1 and 2 * len(camps[0]) <= size and not queries.denied:
        again = ballot(_disagreement(camps))
        camps = again if again[0][0].attempt.result else camps
    winner = min(camps[0], key=lambda candidate: candidate.attempt.badness)
    winner.how = replace(winner.how, votes=(len(camps[0]), size))
    return winner


def tally(candidates: list[Candidate]) -> list[list[Candidate]]:
    """Candidates by result: the largest group first and, among equals, the one that keeps the rules."""
    camps = defaultdict(list)
    for candidate in candidates:
        if candidate.attempt.result is not None:
            camps[fingerprint(candidate.attempt.result.rows)].append(candidate)
    return sorted(camps.values(), key=lambda camp: (-len(camp), min(each.attempt.badness for each in camp)))


def fingerprint(rows: list[dict[str, Any]]) -> tuple[tuple[str, ...], ...]:
    """Equal for results that differ only in column names, the order of columns and rows, or rounding."""

    def cell(value: Any) -> str:
        return f"{value:.9g}" if isinstance(value, int | float) else repr(value)

    columns = sorted(([cell(row[name]) for row in rows] for name in (rows[0] if rows else ())), key=sorted)
    return tuple(sorted(zip(*columns, strict=True)))


def _disagreement(camps: list[list[Candidate]]) -> str:
    told = [
        f"{attempt.sql[:600]}\ngave {len(attempt.result.rows)} rows: {to_json(attempt.result.rows[:2])[:300]}"
        for attempt in (camp[0].attempt for camp in camps)
        if attempt.result
    ]
    return "\nEarlier attempts disagree. Decide which reading is right.\n" + "\n".join(told)
