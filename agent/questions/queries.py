"""The one path of every query: check, approval, rate limit, audit, load and run."""

import threading
from datetime import UTC, datetime, timedelta

from ...storage.excerpts import time_of_decision
from ..dispatcher import Context
from ..registry import ToolError
from . import loading
from .guard import Refused, admit
from .sandbox import Limits, Rows, TimedOut, execute
from .scope import Scope

_RUN = "query run"


def validate(sql: str) -> str:
    """The plan of a query that both layers accept, or `Refused`. It reads no row."""
    return str(execute(sql, loading.empty(admit(sql)), Limits(), plan_only=True).rows[0]["plan"])


class Queries:
    """The queries of one question. They run one at a time, and each text only once."""

    def __init__(self, scope: Scope, context: Context, limits: Limits, *, confirm: bool = False) -> None:
        self.scope, self.context, self.limits, self.confirm = scope, context, limits, confirm
        self.denied = self.timed_out = False
        self._outcomes: dict[str, Rows | Refused] = {}
        self._lock = threading.Lock()

    def validate(self, sql: str) -> str:
        try:
            return validate(sql)
        except Refused as refusal:
            self.context.audit("query refused", {"sql": sql, "reason": str(refusal)})
            raise

    def run(self, sql: str) -> Rows:
        with self._lock:
            if sql not in self._outcomes:
                try:
                    self._outcomes[sql] = self._run(sql)
                except Refused as refusal:
                    self.timed_out |= isinstance(refusal, TimedOut)
                    self.context.audit("query refused", {"sql": sql, "reason": str(refusal)})
                    self._outcomes[sql] = refusal
        if isinstance(outcome := self._outcomes[sql], Refused):
            raise outcome
        return outcome

    def _run(self, sql: str) -> Rows:
        query = admit(sql)
        if self.confirm and not self.denied:
            try:
                self.context.require_approval("Run this query?", {"sql": sql})
            except ToolError:
                self.denied = True
        if self.denied:
            raise Refused("The query was not approved.")
        self.context.raise_if_cancelled()
        self._check_rate()
        self.context.audit(_RUN, {"sql": sql})
        return execute(sql, loading.load(query, self.scope, self.limits.loaded_cells), self.limits)

    def _check_rate(self) -> None:
        """Recorded sessions share one allowance, in whichever process they are."""
        trace, most = self.context.session.trace, self.limits.queries_a_minute
        own = [entry["at"] for entry in trace.audit if entry["decision"] == _RUN]
        times = [*own[-most:][: len(own) >= most], time_of_decision(self.scope.store, _RUN, most)]
        if any(time and datetime.now(UTC) - time < timedelta(minutes=1) for time in times):
            raise Refused(f"The limit of {most} queries a minute is reached: wait a moment.")
