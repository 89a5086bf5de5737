"""The stored reports that a question is about, and the names that occur in them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

from ...storage import Store
from ...storage.excerpts import read_excerpt, read_metadata


@dataclass(frozen=True)
class Monitor:
    """A monitor as its newest report in scope shows it."""

    name: str | None
    report_id: str
    as_of: date | None
    features: dict[str, dict[str, Any]]  # each with its description and source
    segments: list[str]
    metadata: dict[str, Any]

    def setting(self, section: str, key: str) -> Any:
        return self.metadata.get("parameters", {}).get(section, {}).get(key)


class Scope:
    """Every stored report, or just those that `refs` name."""

    def __init__(self, store: Store, refs: Sequence[str] = ()) -> None:
        self.store = store
        named = {store.resolve(ref) for ref in refs}
        entries = [entry for entry in store.reports() if not named or entry.report_id in named]
        entries.sort(key=lambda entry: (entry.as_of or date.min, not entry.superseded), reverse=True)
        self.reports: list[dict[str, Any]] = []  # newest first
        series: dict[str | None, str] = {}
        counted: Counter[str | None] = Counter()
        nights = set()
        for entry in entries:
            # A replaced report that is asked about by name stands for its night, unless its successor is too.
            superseded = entry.superseded and (not named or (entry.monitor, entry.as_of) in nights)
            nights.add((entry.monitor, entry.as_of))
            counts = not superseded and series.setdefault(entry.monitor, entry.series) == entry.series
            counted[entry.monitor] += counts
            recency = counted[entry.monitor] if counts else None
            self.reports.append(vars(entry) | {"superseded": superseded, "recency": recency})
        self.is_narrowed = bool(named)

    @cached_property
    def monitors(self) -> list[Monitor]:
        return [self._monitor(report) for report in self.reports if report["recency"] == 1]

    def _monitor(self, report: dict[str, Any]) -> Monitor:
        ids = [report["report_id"]]
        described = read_excerpt(self.store, "summary", ids, ["feature", "description", "source"], {})
        features = {row["feature"]: row for row in described.iter_rows(named=True)}
        slices = read_excerpt(self.store, "trend", ids, ["segment"], {"feature": list(features)[:1]})
        segments = [name for name in dict.fromkeys(slices["segment"]) if name and "=" in name]
        metadata = read_metadata(self.store, ids[0])
        return Monitor(report["monitor"], ids[0], report["as_of"], features, segments, metadata)

    @cached_property
    def categories(self) -> list[tuple[str, str]]:
        """Each categorical feature with each of its named values."""
        ids = [monitor.report_id for monitor in self.monitors]
        among = {"kind": ["category"], "sample": ["benchmark"], "segment": ["all"]}
        return read_excerpt(self.store, "bins", ids, ["feature", "label"], among).drop("report_id").rows()

    @property
    def gaps(self) -> list[str]:
        """Alerts that data is not arriving. Without them, "nothing has drifted" would sound good."""
        names = {monitor.report_id: monitor.name for monitor in self.monitors}
        found = read_excerpt(
            self.store, "alerts", list(names), ["message"], {"rule": ["no_data", "data_stopped"]}
        )
        return [f"{names[report_id] or report_id}: {message}" for report_id, message in found.rows()]

    def holds(self, column: str, value: str) -> bool:
        """Whether any report in scope has a feature, segment, monitor or id of this name."""
        if column in ("monitor", "report_id"):
            return any(report[column] == value for report in self.reports)
        if any(value in (each.features if column == "feature" else each.segments) for each in self.monitors):
            return True
        ids = [report["report_id"] for report in self.reports]
        tables = ("summary", "alerts") if column == "feature" else ("labels",)
        return any(
            len(read_excerpt(self.store, name, ids, [], {column: [value]}, limit=1)) for name in tables
        )
