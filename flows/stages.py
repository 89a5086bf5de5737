"""The stages of one run. Each can be repeated, so the next run finishes what a crash left undone."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import asdict
from datetime import date
from typing import Any

from ..agent.nightly import narrate
from ..compute.background import Progress, in_background, silent
from ..compute.digests import code_version, digest
from ..compute.engine import cluster
from ..compute.errors import InputError
from ..compute.findings import write_findings
from ..compute.job import package_version, run_job
from ..compute.report import Report
from ..compute.selection import named
from ..compute.settings import Columns, Window
from ..reporting import export, load_history
from ..storage.environment import Settings, scrub
from ..storage.ingest.intake import Intake
from ..storage.ingest.ledger import Ledger
from ..storage.snapshots import SnapshotPair, Snapshots
from ..storage.sources import Source
from ..storage.store import Store
from .monitor_file import Monitor
from .notify import announce_failure, notify_report

STAGES = ("snapshot", "compute", "save", "narrate", "notify", "export")


class RunFailed(Exception):
    """A run ended on something other than bad input. The message holds no secret."""


class Run:
    """One monitor on one date. The stages pass their results on as attributes."""

    pair: SnapshotPair
    report: Report
    key: str

    def __init__(
        self, monitor: Monitor, as_of: date, *, announce: bool = True, progress: Progress | None = None
    ) -> None:
        self.monitor, self.as_of, self.announce = monitor, as_of, announce
        self.progress = progress or silent
        self.settings = Settings()
        self.repeated = False  # whether the store had this very report already
        self.undelivered: list[str] = []  # why messages are still in the outbox
        self._early_snapshot: Future[SnapshotPair] | None = None
        self._held = ExitStack()

    def execute(self, perform: Callable[["Run", str], None] | None = None) -> Report:
        """Run every stage. `perform` stands in for `Run.perform`, so that a flow can make each a task."""
        try:
            for stage in STAGES:
                (perform or Run.perform)(self, stage)
        except Exception as error:
            self.give_up(error)
            raise
        finally:
            self._held.close()
        return self.report

    def give_up(self, error: Exception) -> None:
        """Announce the failure, once, whether it was a stage's or Prefect's."""
        if self.announce:
            self.announce = False
            announce_failure(self.monitor.notify, self.monitor.name, self.as_of, str(error))

    def perform(self, stage: str) -> None:
        """Run one stage. Prefect stores errors in clear, with their context, so only scrubbed ones leave."""
        self.progress(stage, 0, 0)
        failure: Exception
        try:
            getattr(self, stage)()
            return
        except InputError as error:
            failure = type(error)(scrub(str(error)))
        except Exception as error:
            message = scrub(f"The {stage} stage failed: {type(error).__name__}: {error}")
            failure = RunFailed(message).with_traceback(error.__traceback__)
        raise failure  # outside the handler: `from None` only hides the context

    def start_snapshot(self) -> None:
        """Begin the first stage in the background, while Prefect starts."""
        self._early_snapshot = in_background(self._take_snapshots)

    def snapshot(self) -> None:
        early, self._early_snapshot = self._early_snapshot, None
        self.pair = early.result() if early else self._take_snapshots()

    def _take_snapshots(self) -> SnapshotPair:
        monitor = self.monitor
        listed = {name for name in monitor.columns.features or () if not {"*", "?"} & set(name)}
        monitor.limits.check(features=len(listed - set(monitor.columns.exclude)))
        current, benchmark = (each.resolved(monitor.folder) for each in (monitor.current, monitor.benchmark))
        snapshots = Snapshots()
        self._held.enter_context(snapshots.in_use())  # no report refers to them yet, so keep `prune` away
        pair = snapshots.take(current, benchmark, monitor.job(self.as_of), progress=self.progress)
        _check_feature_settings(pair, benchmark)
        return pair

    def compute(self) -> None:
        monitor, pair = self.monitor, self.pair
        with Store() as store:
            accepted = store.acknowledgements(monitor.name, self.as_of)
            settings = monitor.model_dump(mode="json", exclude={"schedule", "notify"})
            inputs = [self.as_of, pair.current.id, pair.benchmark.id, package_version(), code_version()]
            self.key = digest([settings, inputs, list(map(asdict, accepted))])
            if found := store.find(self.key):
                self.report, self.repeated = store.load(found), True
                return
            previous_id = store.previous(monitor.name, self.as_of, monitor.series)
            last_id = store.previous(monitor.name, self.as_of, None)
            previous = store.load(previous_id, ["alerts"]).tables["alerts"] if previous_id else None
            ended = store.load(last_id, ["alerts"]) if last_id and last_id != previous_id else None

        features = len(pair.job.columns.features or ())
        cells = features * (pair.current.rows + pair.benchmark.rows)
        monitor.limits.check(features=features, benchmark_rows=pair.benchmark.rows, input_cells=cells)
        scratch = self.settings.prepare_home() / "dask"
        address, shared = self.settings.dask_address, pair.benchmark.describe()["url"]
        with cluster(address, scratch=scratch, cells=cells, shared=shared, progress=self.progress) as engine:
            self.report = run_job(
                pair.current.sample(),
                pair.benchmark.sample(),
                pair.job,
                engine=engine,
                budget=monitor.limits,
                cache_url=Snapshots().cache_url,
                previous=previous,
                acknowledgements=accepted,
            )
        self._record_provenance(previous_id, ended)

    def _record_provenance(self, previous_id: str | None, ended: Report | None) -> None:
        report, pair = self.report, self.pair
        report.monitor, report.as_of = self.monitor.name, self.as_of
        report.dataset_id, report.benchmark_id = pair.current.id, pair.benchmark.id
        shape = ("rule", "feature", "severity", "message")
        report.metadata |= {
            "snapshots": {"current": pair.current.describe(), "benchmark": pair.benchmark.describe()},
            "model_version": self.monitor.model_version,
            "series": self.monitor.series,
            "previous_report_id": previous_id,
            "rebaselined": ended.tables["alerts"].select(shape).to_dicts() if ended else [],
            "left_out": pair.left_out | report.metadata.get("left_out", {}),
            "notes": [*pair.notes, *report.metadata.get("notes", [])],
        }
        report.tables["findings"] = write_findings(report)

    def save(self) -> None:
        if self.repeated:
            return
        with Store() as store:
            store.save(self.report, run_key=self.key, series=self.monitor.series)

    def narrate(self) -> None:
        if not self.settings.model:
            return
        with Store() as store:
            if "narrate" not in store.finished_stages(self.report_id):
                narrate(self.report, store, self.monitor.agent)
                store.finish_stage(self.report_id, "narrate")
            self.report = store.load(self.report_id)

    def notify(self) -> None:
        if self.announce:
            with Store() as store:
                self.undelivered = notify_report(store, self.monitor.notify, self.report)

    def export(self) -> None:
        """Last, so that a full disk cannot keep an alert from being sent."""
        self.settings.prepare_home()
        with Store() as store:
            history = load_history(store, self.report)
        export(self.report, self.settings.page(self.report_id), history=history)

    @property
    def report_id(self) -> str:
        assert self.report.id, "the report is not saved yet"
        return self.report.id

    def outcome(self) -> dict[str, Any]:
        """What a script wants to know about a finished run."""
        return {
            "report_id": self.report_id,
            "status": self.report.status,
            "monitor": self.monitor.name,
            "as_of": self.as_of,
            "alerts": self.report.tables["alerts"].height,
            "html": str(self.settings.page(self.report_id)),
            "repeated": self.repeated,
            "undelivered": self.undelivered,
        }


def _check_feature_settings(pair: SnapshotPair, benchmark: Source) -> None:
    """A misspelt `[features.NAME]` would be ignored. One for a column that is not monitored is harmless."""
    known = [*pair.benchmark.columns, *pair.left_out]
    for key, sections in (("features", pair.job.features), ("alerts.features", pair.job.alerts.features)):
        if unknown := [name for name in sections if not named([name], known)]:
            named(unknown, Intake(benchmark, [Window()], Columns.parse({}), Ledger(None)).columns, key)
