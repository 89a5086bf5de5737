"""One candidate query: a turn with tools, the plain fallback, and revisions under the rules."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from ...compute.errors import Cancelled, InputError, suggest
from ...storage.environment import scrub
from ..dispatcher import Context
from ..loop import RiskAgent
from ..messages import ProtocolError, ProviderError, Result
from ..registry import ANALYSTS, ROLES, Arguments, ToolSpec
from . import rules
from .confidence import Provenance
from .guard import Refused
from .packing import Briefing
from .queries import Queries
from .relations import RELATIONS
from .sandbox import Rows

_WITH_TOOLS = """\
Answer a question about drift reports with one SELECT. Plan briefly, check the SQL with the tools, then call \
finish. If the tables cannot answer it, call finish with empty sql."""
_PLAIN = """\
Answer a question about drift reports with one SELECT. Reply with the SQL alone, or with NONE if the tables \
cannot answer it."""
_MOST_REQUESTS = {"simple": 4, "medium": 6, "hard": 8}
_MOST_TRIES = 3
_PROBE_ROWS = 5
# Shares of the time that is left. The rest is for the fallback, and for delivering what was finished.
_TIME_WITH_TOOLS, _TIME_WITHOUT = 0.6, 0.8


class Sql(Arguments):
    sql: str


class Finish(Arguments):
    plan: str
    sql: str


class TableName(Arguments):
    table: str


@dataclass(frozen=True)
class Attempt:
    """Some SQL and how it fared. Without a result it did not run, and `problems` says why."""

    sql: str
    result: Rows | None
    problems: list[str]

    @property
    def badness(self) -> tuple[bool, int]:
        return self.result is None, len(self.problems)


@dataclass
class Candidate:
    """`number` picks its examples. `note` is added to the question, to tell of a split vote."""

    briefing: Briefing
    queries: Queries
    context: Context
    number: int = 1
    note: str = ""
    plan: str = ""
    failure: str = ""  # the model's server's, if that is why there is no SQL
    attempt: Attempt = field(default_factory=lambda: Attempt("", None, ["The model gave no SQL."]))
    how: Provenance = field(default_factory=lambda: Provenance("generated"))
    _passed_rules: set[str] = field(default_factory=set)

    def write(self) -> "Candidate":
        try:
            handed_in = self._turn(_WITH_TOOLS, self.briefing.question + self.note, self._tools()).payload
            if handed_in and handed_in.sql.strip():
                self.plan, sql = handed_in.plan, handed_in.sql.strip()
            else:
                sql = self._fall_back()
            if sql:
                self.attempt = self._checkpoint("first", sql)
                self._revise()
        except Cancelled:
            self.how = replace(self.how, timed_out=True)
        self.how = replace(self.how, checked_itself=self.attempt.sql in self._passed_rules)
        return self

    def _fall_back(self) -> str:
        self.how = replace(self.how, from_fallback=True)
        # Asked the bare question, a small model answers it in prose.
        return self._generate(f"Write one SQL SELECT for: {self.briefing.question}{self.note}")

    def _revise(self) -> None:
        """Retry while there are problems. Only a revision that has fewer is kept."""
        for _ in range(_MOST_TRIES - 1):
            last = self.attempt
            if not last.problems or self.queries.denied:
                return
            prompt = "\n".join([self.briefing.question, "Correct this SQL:", last.sql, *last.problems])
            new = self._checkpoint("revision", self._generate(prompt) or last.sql, last)
            if new.badness > last.badness or new.problems == last.problems:
                self.how = replace(self.how, stalled=True)
                return
            of_meaning = self.how.revisions_of_meaning + (last.result is not None)
            self.attempt = new
            self.how = replace(self.how, revisions=self.how.revisions + 1, revisions_of_meaning=of_meaning)
        self.how = replace(self.how, retries_ran_out=bool(self.attempt.problems))

    def _checkpoint(self, name: str, sql: str, last: Attempt | None = None) -> Attempt:
        with self.context.span.child("revision", f"candidate {self.number}, {name}", {"sql": sql}) as span:
            attempt = self._try(sql)
            span.received = {
                "problems": attempt.problems,
                "rows": attempt.result and len(attempt.result.rows),
            }
            worse = last is not None and attempt.badness > last.badness
            span.status = "rolled back" if worse else "problems" if attempt.problems else "ok"
        return attempt

    def _try(self, sql: str) -> Attempt:
        try:
            self.queries.validate(sql)
            result = self.queries.run(sql)
        except Refused as refusal:
            return Attempt(sql, None, [str(refusal)])
        return Attempt(sql, result, rules.check(sql, result.rows, self.queries.scope))

    def _generate(self, prompt: str) -> str:
        result = self._turn(_PLAIN, prompt, [])
        if result.status != "completed":
            return ""
        text = result.text.replace(" [unverified]", "")  # the loop's marks are for prose
        fenced = re.search(r"```(?:sql)?(.*?)```", text, re.S | re.I)
        sql = (fenced[1] if fenced else text).strip()
        return "" if sql.upper().startswith("NONE") else sql

    def _turn(self, task: str, prompt: str, toolset: list[ToolSpec]) -> Result:
        outer, context = self.context.agent, self.briefing.text(self.number - 1, self.plan)
        seconds = self.context.clock.left * (_TIME_WITH_TOOLS if toolset else _TIME_WITHOUT)
        if not seconds:
            raise Cancelled
        agent = RiskAgent(
            outer.provider,
            _MOST_REQUESTS[self.briefing.difficulty],
            role=outer.role,
            time_budget_s=seconds,
            max_total_tokens=outer.max_total_tokens,
            system_prompt=f"{task}\n{context}\nCandidate {self.number}.",
            toolset=toolset,
        )
        try:
            result = self.context.run(agent, prompt)
        except (ProviderError, ProtocolError) as error:
            self.failure = scrub(str(error))
            return Result("", "failed")
        if result.status == "time_budget_s":
            self.failure, self.how = "The model ran out of time.", replace(self.how, timed_out=True)
        elif result.status == "max_total_tokens":
            self.failure = result.text
        return result

    def _tools(self) -> list[ToolSpec]:
        tools = [
            ToolSpec("validate_sql", "Check syntax and names.", Sql, self._validate, ROLES),
            ToolSpec("finish", "Hand in the plan and SQL.", Finish, self._finish, ROLES, ends_turn=True),
        ]
        if self.briefing.difficulty == "simple":
            return tools
        # These two may wait for a person to approve a query, their own or another candidate's.
        patience = self.context.agent.time_budget_s
        return [
            *tools,
            ToolSpec("probe", "Run a SELECT and see its first rows.", Sql, self._probe, ROLES, patience),
            ToolSpec("check_rules", "Run a SELECT and check the rules.", Sql, self._check, ROLES, patience),
            ToolSpec("get_schema", "A table's columns and their meanings.", TableName, _schema, ANALYSTS),
            ToolSpec("explain", "The query plan.", Sql, self._explain, ANALYSTS),
        ]

    def _validate(self, arguments: Sql, _: Context) -> dict[str, Any]:
        self.queries.validate(arguments.sql)
        return {"valid": True}

    def _finish(self, arguments: Finish, _: Context) -> Finish:
        if arguments.sql.strip():
            self.queries.validate(arguments.sql)
        return arguments

    def _probe(self, arguments: Sql, _: Context) -> dict[str, Any]:
        rows = self.queries.run(arguments.sql.strip()).rows
        return {"row_count": len(rows), "first_rows": rows[:_PROBE_ROWS]}

    def _check(self, arguments: Sql, _: Context) -> dict[str, Any]:
        attempt = self._try(arguments.sql.strip())
        if not attempt.problems:
            self._passed_rules.add(attempt.sql)
        return {"problems": attempt.problems}

    def _explain(self, arguments: Sql, _: Context) -> dict[str, Any]:
        return {
            "plan": " ".join(re.sub(r"[\u2500-\u257f]", " ", self.queries.validate(arguments.sql)).split())
        }


def _schema(arguments: TableName, _: Context) -> dict[str, str]:
    if arguments.table not in RELATIONS:
        raise InputError(f"There is no table {arguments.table!r}.{suggest(arguments.table, RELATIONS)}")
    return {
        name: f"{column.type}: {column.meaning}"
        for name, column in RELATIONS[arguments.table].columns.items()
    }
