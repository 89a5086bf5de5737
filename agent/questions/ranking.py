"""The words of a question that order, cut and filter rows: "top 3", "worst", "above 0.1", "rose"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

from .reading import Reading, literal
from .relations import RATES

_HIGH_IS_BAD = {"psi", "psi_part", "js_distance", "missing_rate", "bad_rate", "expected_bad_rate"}
_HIGH_IS_GOOD = {"auc", "gini", "ks", "iv", "estimated_auc", "observed_rate"}
_USUAL_TOP = 5


@dataclass
class Ranking:
    key: str = ""  # what to order by, with its direction
    top: int | None = None
    conditions: list[str] = field(default_factory=list)
    phrase: str = ""
    suffix: str = ""  # of the columns that are ranked and filtered

    @classmethod
    def of(
        cls,
        reading: Reading,
        measures: Sequence[str],
        *,
        single: bool,
        change: str = "",
        filters: bool = True,
        latest: bool = False,
    ) -> Self:
        """`change` is the SQL of a difference, if one is asked for. With `filters`, its sign picks rows.

        With `latest`, the latest period's figures count in place of the whole window's.
        """
        ranking, measure = cls(suffix="_latest" * latest), measures[0]
        value = f"abs({change})" if change else measure + ranking.suffix
        if change and (direction := reading.one("direction")):
            if direction in ("worse", "better"):
                direction = ">" if _is_high(reading, measure, direction == "worse", "direction") else "<"
            if filters:
                ranking.conditions.append(f"{change} {direction} 0")
                ranking.phrase += f", where it {'rose' if direction == '>' else 'fell'}"
        ranking._compare(reading, measures, value if change else "")
        orders = reading.take("order")
        if len(orders) == 2 and "high" in orders and any(tag.text == "top" for tag in reading.tags):
            orders.remove("high")  # "the top 3 lowest"
        if not (reading.take("sorted") or orders):
            return ranking
        if len(orders) > 1 or len(measures) > 1:
            raise reading.unclear("order", "sorted", "measure")
        order = orders[0] if orders else "high"
        if order in ("worst", "best") and change and not reading.has("direction"):
            raise reading.unclear("order")
        high = (
            order == "high"
            if order in ("high", "low")
            else _is_high(reading, measure, order == "worst", "order")
        )
        high = (high or bool(change and order == "worst")) != reading.has("stable")
        ranking.key = f"{value} {'DESC' if high else 'ASC'}"
        # "Lowest first" and "best to worst" order all the rows.
        whole = reading.has("sorted") or any(
            re.search(" (first|to )", tag.text) for tag in reading.take_tags("order")
        )
        ranking.top = count_of_rows(reading) or (None if whole else 1 if single else _USUAL_TOP)
        ranking.conditions.append(f"{value} IS NOT NULL")
        word = ("largest" if high else "smallest") if change else ("highest" if high else "lowest")
        ranking.phrase += f", the {word}" if ranking.top == 1 else f", {word} first"
        ranking.phrase += f" by {value}" * latest
        if ranking.top not in (None, 1):
            ranking.phrase += f", at most {ranking.top}"
        return ranking

    def clauses(self, keys: Sequence[str], within: Sequence[str] = ()) -> str:
        order = f"ORDER BY {', '.join([*within, self.key, *keys])}"
        if self.top and (within or self.top == 1):  # a tie for first place shows whole
            partition = f"PARTITION BY {', '.join(within)} " if within else ""
            return f"QUALIFY rank() OVER ({partition}ORDER BY {self.key}) <= {self.top}\n{order}"
        return f"{order}\nLIMIT {self.top}" if self.top else order

    def _compare(self, reading: Reading, measures: Sequence[str], value: str) -> None:
        """Each "above 0.1" belongs to the measure last named before it."""
        measure = measures[0] if len(measures) == 1 else None
        tags = [tag for tag in reading.tags if tag.kind != "filler"]
        for at, tag in enumerate(tags):
            if [each.kind for each in tags[at : at + 2]] == ["comparison", "measure"]:
                tags[at : at + 2] = tags[at + 1], tag  # "exceeds a PSI of 0.1"
            ends = [each.kind.replace("percent", "number") for each in tags[at : at + 4]]
            if ends == ["between", "number", "and", "number"]:
                for word, sign in ((tag, ">="), (tags[at + 2], "<=")):
                    word.kind, word.value = "comparison", sign
        for at, (tag, number) in enumerate(pairwise(tags)):
            if tag.kind == "measure" and tag.value in measures:
                measure = tag.value
            if tag.kind == "comparison" and number.kind in ("number", "percent") and measure:
                fraction = measure in RATES | {"auc", "gini", "ks", "p_value"}
                if (fraction and number.value > 1) or (number.kind == "percent" and (value or not fraction)):
                    raise reading.unclear("number", "percent")
                if any(
                    each.kind in ("grain", "report") and each.before == number.text
                    for each in tags[at + 2 : at + 3]
                ):
                    raise reading.unclear("comparison", "number")  # "over 7 days"
                tag.kind = number.kind = "filler"
                column = measure + self.suffix
                self.conditions.append(f"{value or column} {tag.value} {literal(number.value)}")
                self.phrase += f", where {'the change' if value else column} {tag.value} {number.value:g}"


def count_of_rows(reading: Reading) -> int | None:
    """A number is a count of rows only beside an order or a noun: "top 3", "3 features", "the 3 worst"."""
    tags = [tag for tag in reading.tags if tag.kind != "filler"]
    for at, tag in enumerate(tags):
        before, after = (
            {each.kind for each in part} for part in (tags[max(at - 1, 0) : at], tags[at + 1 : at + 2])
        )
        nouns = {"order", "subject", "grain", "dimension", "segments", "bins", "alert"}
        counts = "order" in before or after & nouns or tag.before == "which"
        if tag.kind == "number" and (not counts or tag.before in ("in", "for", "over", "within")):
            raise reading.unclear("number")
    return reading.limit()


def _is_high(reading: Reading, measure: str, bad: bool, word: str) -> bool:
    if measure not in _HIGH_IS_BAD | _HIGH_IS_GOOD:
        raise reading.unclear(word)
    return (measure in _HIGH_IS_BAD) == bad
