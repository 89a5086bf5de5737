"""One conversation: its datasets, reports, messages and trace."""

import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import deepcopy
from itertools import count
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, TypeVar
from weakref import finalize

from ..compute.errors import InputError
from ..compute.report import Report
from ..storage.environment import Settings
from .datasets import Dataset, frame_dataset, snapshot_datasets
from .messages import Message
from .trace import Trace

if TYPE_CHECKING:
    from ..storage import Store
    from .kernel import Cell
    from .loop import RiskAgent

T = TypeVar("T")

_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Session:
    """It checkpoints every step in its store, or the environment's. Only `record=True` creates that one."""

    def __init__(self, store: "Store | None" = None, *, record: bool | None = None, title: str = "") -> None:
        # Tools read these while the session is busy. A program uses the methods, which copy.
        self.datasets: dict[str, Dataset] = {}
        self.reports: dict[str, Report] = {}
        self.attached: list[str] = []  # names in the kernel's `files`
        self.trace = Trace()
        self._store = store
        self._busy, self._changing = threading.Lock(), threading.RLock()
        self._resources: dict[str, Any] = {}
        self._cleanup = ExitStack()
        finalize(self, self._cleanup.close)
        if record or (record is None and self.has_store):
            from ..storage.conversations import Conversation

            self.trace.record = Conversation.start(self.store, title)

    @classmethod
    def resume(cls, session_id: str = "latest", store: "Store | None" = None) -> Self:
        """A recorded session as its last finished turn left it, by id, unique prefix or "latest"."""
        return cls(store, record=False)._restore(session_id, None)

    @classmethod
    def fork(cls, session_id: str, step: int, store: "Store | None" = None) -> Self:
        """A new recorded session that starts where a step of another one ended."""
        return cls(store, record=False)._restore(session_id, step)

    @property
    def id(self) -> str | None:
        """The id to resume or trace a recorded session by."""
        return self.trace.record.id if self.trace.record else None

    def register_dataset(
        self,
        dataset_id: str,
        df: Any,
        *,
        features: Sequence[str],
        target: str | None = None,
        group_columns: Sequence[str] | None = None,
        time_col: str | None = None,
        description: str = "",
        missing_values: Any = None,
        feature_metadata: Mapping[str, Any] | None = None,
        business_context: Any = None,
    ) -> None:
        """Keep a copy of the declared columns. The model may group by `group_columns` only."""
        with self.in_use():
            _check_id(dataset_id, self.datasets)
            groups, metadata = () if group_columns is None else group_columns, feature_metadata or {}
            self.datasets[dataset_id] = frame_dataset(
                df,
                features,
                target,
                groups,
                time_col,
                description,
                missing_values,
                metadata,
                business_context,
            )

    def register_report(self, report: Report, *, report_id: str | None = None) -> str:
        """Keep a copy of a report, and return its id in this session."""
        if not isinstance(report, Report):
            raise InputError("register_report takes a Report.")
        with self.in_use():
            return self.add_report(report.copy(), report.id if report_id is None else report_id)

    def load_report(self, ref: str, *, snapshots: bool = True) -> str:
        """Load a stored report by id, prefix, monitor name or "latest", and its snapshots as datasets."""
        with self.in_use():
            return self.add_stored(self.store.load(ref), snapshots=snapshots)

    def eval(self, code: str, *, reset: bool = False, agent: "RiskAgent | None" = None) -> "Cell":
        """Run your own code in the session's Python kernel, under the role and limits of `agent`."""
        from .kernel import run_own_cell
        from .loop import RiskAgent

        return run_own_cell(agent or RiskAgent(), self, code, reset=reset)

    def attach(self, source: str | PathLike[str]) -> str:
        """Let cells read a file, or a snapshot by its dataset id. What cells print goes to the model."""
        from .kernel import ATTACH_NOTICE, attach

        warnings.warn(ATTACH_NOTICE, stacklevel=2)
        return attach(self, source)

    def get_report(self, report_id: str) -> Report:
        return self.reports[report_id].copy()

    @property
    def report_ids(self) -> tuple[str, ...]:
        return tuple(self.reports)

    @property
    def messages(self) -> tuple[Message, ...]:
        return deepcopy(tuple(self.trace.messages))

    @property
    def audit(self) -> list[dict[str, Any]]:
        """The calls and decisions since this object was made. The store has those of a recorded session."""
        return deepcopy(self.trace.audit)

    def clear_history(self) -> None:
        """Forget the messages. Datasets and reports stay."""
        with self.in_use():
            self.commit([])

    def close(self) -> None:
        """Close what the session owns. This also happens when it is dropped, or the process exits."""
        self._resources.clear()
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # What follows is for the loop and the tools, which work while the session is busy.

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if not self._busy.acquire(blocking=False):
            raise RuntimeError("The session is busy: it serves one caller at a time.")
        try:
            yield
        finally:
            self._busy.release()

    def resource(self, name: str, open_it: Callable[[], AbstractContextManager[T]]) -> T:
        """Something opened on first use and closed with the session. It must not refer to the session."""
        with self._changing:
            if name not in self._resources:
                self._resources[name] = self._cleanup.enter_context(open_it())
            resource: T = self._resources[name]
            return resource

    @property
    def store(self) -> "Store":
        """The session's store, or else the environment's."""
        from ..storage import Store

        return self._store or self.resource("store", Store)

    @property
    def has_store(self) -> bool:
        """Whether `store` exists already, so that looking for reports creates nothing."""
        settings = Settings()
        return bool(self._store or settings.db_url) or settings.sqlite_file.exists()

    def add_report(self, report: Report, report_id: str | None = None, *, stored: bool = False) -> str:
        with self._changing:
            if report_id is None:
                report_id = next(name for n in count(1) if (name := f"report_{n}") not in self.reports)
            _check_id(report_id, self.reports)
            report.id = report_id
            if stored:
                self.trace.reports[report_id] = {"stored": report_id}
            elif self.trace.record:
                self.trace.reports[report_id] = {"copy": self.trace.record.keep_report(report)}
            self.reports[report_id] = report
            self.trace.commit()
            return report_id

    def add_stored(self, report: Report, *, snapshots: bool) -> str:
        """Loading a report again changes nothing, except that it may add the snapshots."""
        report_id = str(report.id)
        with self._changing:
            if report_id not in self.reports:
                self.add_report(report, report_id, stored=True)
            if snapshots:
                self.datasets = snapshot_datasets(report) | self.datasets
                self.trace.reports[report_id] = {"stored": report_id, "snapshots": True}
                self.trace.commit()
        return report_id

    def commit(self, messages: list[Message]) -> None:
        self.trace.messages = messages
        self.trace.commit()

    def _restore(self, session_id: str, fork_at: int | None) -> Self:
        from ..storage.conversations import Conversation

        record = Conversation.find(self.store, session_id)
        record = record if fork_at is None else record.fork(fork_at)
        state = record.state()
        self.trace = Trace(
            record, [Message.from_json(message) for message in state["messages"]], state["reports"]
        )
        for report_id, kept_as in state["reports"].items():
            self.reports[report_id] = record.kept_report(kept_as)
            if kept_as.get("snapshots"):
                self.datasets |= snapshot_datasets(self.reports[report_id])
        return self


def _check_id(name: str, taken: Mapping[str, Any]) -> None:
    if not isinstance(name, str) or not _ID.fullmatch(name):
        raise InputError("An id is 1 to 64 letters, digits, '_' or '-'.")
    if name in taken:
        raise InputError(f"The id {name!r} is taken, and is never overwritten.")
