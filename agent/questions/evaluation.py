"""A question set with expected rows, run live or from recorded replies, and judged against a baseline."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from threading import Lock
from time import perf_counter
from typing import Any

from pydantic import BaseModel, ConfigDict

from ...compute.errors import InputError
from ...storage import Store
from ..messages import Message, Provider, ProviderError, Response, Tool, to_json
from .answer import Answer
from .asking import ask
from .packing import tokens

Row = dict[str, Any]
Replies = dict[str, list[Response]]  # by the candidate's number; "*" stands for any


class Case(BaseModel):
    """`rows` holds the columns that matter. None means that the right answer is to give none."""

    model_config = ConfigDict(extra="forbid")

    question: str
    rows: list[Row] | None
    ordered: bool = False
    replies: Replies = {}


class Figures(BaseModel):
    """What a run is judged by."""

    model_config = ConfigDict(extra="forbid")

    accuracy: float
    wrong: float
    tokens: float
    seconds: float


class Baseline(Figures):
    """Accuracy and wrong answers may worsen by an amount; tokens and time by a share of the baseline's."""

    tolerance: Figures = Figures(accuracy=0, wrong=0, tokens=0.1, seconds=4)

    def regressions(self, now: Figures) -> list[str]:
        slack = self.tolerance
        worse = {
            "accuracy": now.accuracy < self.accuracy - slack.accuracy - 1e-9,
            "wrong": now.wrong > self.wrong + slack.wrong,
            "tokens": now.tokens > self.tokens * (1 + slack.tokens),
            "seconds": now.seconds > self.seconds * (1 + slack.seconds),
        }
        return [
            f"{name} went from {getattr(self, name):g} to {getattr(now, name):g}"
            for name in worse
            if worse[name]
        ]


class Tape:
    """Records a live model's replies or, without one, plays those of a case. It counts tokens either way."""

    def __init__(self, replies: Replies, live: Provider | None) -> None:
        self.live, self.replies = live, {} if live else replies
        self.model = getattr(live, "model", "replay")
        self.tokens = 0
        self._played: Counter[str] = Counter()
        self._lock = Lock()

    def chat(self, messages: Sequence[Message], *, system: str, tools: Sequence[Tool]) -> Response:
        lane = "".join(re.findall(r"Candidate (\d+)\.$", system)) or "*"
        if self.live:
            response = self.live.chat(messages, system=system, tools=tools)
            self.replies.setdefault(lane, []).append(response)
        else:
            response = self._play(lane)
        # A replay counts what is sent today, so that a prompt that has grown shows.
        sent = to_json([system, [each.as_json() for each in messages], [vars(each) for each in tools]])
        reported = response.input_tokens + response.output_tokens if self.live else 0
        with self._lock:
            self.tokens += reported or tokens(sent + to_json(asdict(response)))
        return response

    def _play(self, lane: str) -> Response:
        script = self.replies.get(lane, self.replies.get("*", []))
        self._played[lane] += 1
        if self._played[lane] > len(script):
            raise ProviderError("No reply was recorded for this request.")
        return script[self._played[lane] - 1]


def evaluate(cases: Sequence[Case], store: Store, live: Provider | None = None) -> tuple[Figures, list[Row]]:
    """The figures, and each question's outcome with the replies that it used."""
    if not cases:
        raise InputError("The question set is empty.")
    outcomes: list[Row] = []
    for case in cases:
        tape, began = Tape(case.replies, live), perf_counter()
        answer = ask(case.question, store, provider=tape if live or case.replies else None)
        measured = {
            "tokens": tape.tokens,
            "seconds": round(perf_counter() - began, 3),
            "replies": tape.replies,
        }
        outcomes.append(
            {"question": case.question, "outcome": judge(case, answer), "source": answer.source, **measured}
        )
    counts = Counter(each["outcome"] for each in outcomes)
    totals = {name: round(sum(each[name] for each in outcomes), 2) for name in ("tokens", "seconds")}
    return Figures(accuracy=counts["right"] / len(cases), wrong=counts["wrong"], **totals), outcomes


def judge(case: Case, answer: Answer) -> str:
    if answer.sql is None:
        return "right" if case.rows is None else "declined"
    if case.rows is None or len(case.rows) != len(answer.rows):
        return "wrong"
    left = list(answer.rows)
    for expected in case.rows:
        fitting = [row for row in (left[:1] if case.ordered else left) if _holds(row, expected)]
        if not fitting:
            return "wrong"
        left.remove(fitting[0])
    return "right"


def _holds(row: Row, expected: Row) -> bool:
    """A model names its columns as it likes, so any column counts if none has the expected name."""
    return all(
        any(_same(cell, value) for cell in ([row[name]] if name in row else row.values()))
        for name, value in expected.items()
    )


def _same(cell: Any, value: Any) -> bool:
    if isinstance(cell, int | float) and isinstance(value, int | float):
        return math.isclose(cell, value, rel_tol=1e-6, abs_tol=1e-12)
    return bool(cell == value)
