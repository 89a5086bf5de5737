"""Immutable copies of a run's input: a manifest, written last, of Parquet parts that snapshots share."""

import json
import os
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

from ..compute.background import Progress
from ..compute.digests import digest
from ..compute.errors import InputError
from ..compute.files import filesystem, write_atomically
from ..compute.settings import Job, Window
from .environment import Settings, scrub
from .ingest.leases import Leases
from .ingest.ledger import Ledger
from .sources import Source

if TYPE_CHECKING:
    from ..compute.sample import Sample
    from .ingest.intake import Intake, Taken
    from .ingest.parts import Parts

_LEDGER_LIFE_SECONDS = 45 * 86_400  # longer than between a monthly monitor's runs


@dataclass(frozen=True)
class Snapshot:
    id: str
    folder: str
    manifest: dict[str, Any]

    @property
    def rows(self) -> int:
        return sum(part["rows"] for part in self.manifest["parts"])

    @property
    def columns(self) -> list[str]:
        return list(self.manifest["columns"])

    def sample(self) -> "Sample":
        from ..compute.sample import Part, Sample

        digests = [part["digest"] for part in self.manifest["parts"]]
        parts = [Part(f"{self.folder}/parts/{name}.parquet", name) for name in digests]
        dropped = 0 if self.manifest["holds_undated"] else self.manifest["undated_rows"]
        return Sample.from_parts(parts, columns=self.columns, undated_rows=dropped)

    def describe(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "url": f"{self.folder}/manifests/{self.id}.json",
            "rows": self.rows,
            "parts": len(self.manifest["parts"]),
            **{
                key: self.manifest[key]
                for key in ("source", "where", "undated_rows", "dropped_by_where", "columns")
            },
        }


@dataclass(frozen=True)
class SnapshotPair:
    current: Snapshot
    benchmark: Snapshot
    job: Job  # with the features listed
    left_out: dict[str, str]
    notes: list[str]  # what the report should say of how the rows were read


@dataclass(frozen=True)
class Pruned:
    """What pruning removes."""

    snapshots: int = 0
    parts: int = 0
    cache_entries: int = 0
    bytes: int = 0
    busy: bool = False  # a run was using the snapshots, so nothing was removed


class Snapshots:
    def __init__(self, url: str | None = None) -> None:
        self.url = str(url or Settings().snapshots).rstrip("/")
        if "://" not in self.url:
            self.url = os.path.abspath(self.url)
        self.cache_url = f"{self.url}/cache"
        self._opened = time.time()
        self._runs, self._prunings = Leases(f"{self.url}/leases/runs"), Leases(f"{self.url}/leases/pruning")

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep `prune` away. A run holds this from its snapshot until its report is saved."""
        if "://" not in self.url:
            try:
                os.makedirs(self.url, mode=0o700, exist_ok=True)
            except (PermissionError, FileExistsError, NotADirectoryError) as error:
                raise InputError(f"Cannot keep snapshots in {self.url}: {error.strerror}.") from None
        with self._runs.held():
            while self._prunings.held_since(time.time(), tidy=True):
                time.sleep(0.2)
            yield

    def take(
        self, current: Source, benchmark: Source, job: Job, *, progress: Progress | None = None
    ) -> SnapshotPair:
        """Snapshot both samples, reading only the files that an earlier run has not."""
        from ..compute.selection import named
        from .ingest import choice
        from .ingest.intake import Intake
        from .ingest.parts import Parts
        from .ingest.respelling import Respelling
        from .ingest.survey import settle_formats

        roles = job.columns
        with self.in_use():
            subject = digest([current.model_dump(), benchmark.model_dump(), roles.model_dump()])
            ledger = Ledger(f"{self.url}/ledgers/{subject}.json")
            before = Intake(benchmark, [benchmark.window(job.as_of or date.today())], roles, ledger)
            now = Intake(current, _current_windows(current, job), roles, ledger)
            surveys = [
                found
                for side in (now, before)
                for found in (*side.surveys.values(), *side.label_surveys.values())
            ]
            now.formats = before.formats = settle_formats(surveys, roles)
            choice.refuse_overlap(now, before)
            notes = choice.keep_outcomes_apart(now, before)
            if not before.needed:
                raise choice.no_rows(before)
            choice.check_roles(now, before)
            features, left_out = choice.choose_features(before, ledger)
            roles = choice.narrowed(roles, features)
            names = list(dict.fromkeys([*roles.roles, *features]))
            as_written = named([*roles.categorical, *roles.segments], names)
            as_written += [name for name in features if job.feature(name).groups is not None]
            parts = Parts(f"{self.url}/parts")
            taken_now, taken_before = self._take_parts([now, before], parts, names, as_written, progress)
            if not any(taken["parts"] for taken in taken_before):
                raise choice.no_rows(before)
            respelling = Respelling(taken_now, taken_before, parts, ledger, roles, as_written)
            taken_now, taken_before = respelling.of(taken_now), respelling.of(taken_before)
            ledger.save()
            pair = self._publish(now, names, taken_now), self._publish(before, names, taken_before)
        return SnapshotPair(
            *pair, job.model_copy(update={"columns": roles}), left_out, notes + respelling.notes
        )

    def _take_parts(
        self,
        intakes: "list[Intake]",
        parts: "Parts",
        names: list[str],
        as_written: list[str],
        progress: Progress | None,
    ) -> "list[list[Taken]]":
        # Arrow and hashing release the interpreter. Each thread holds a row group, so they are few.
        pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
        try:
            work = [
                [pool.submit(side.take, file, names, as_written, parts) for file in side.needed]
                for side in intakes
            ]
            every = [future for side in work for future in side]
            for done, future in enumerate(every, 1):
                future.result()
                if progress:
                    progress("snapshot", done, len(every))
            return [[future.result() for future in side] for side in work]
        finally:
            pool.shutdown(cancel_futures=True)

    def _publish(self, intake: "Intake", names: list[str], taken: "list[Taken]") -> Snapshot:
        parts = [{"digest": part["digest"], "rows": part["rows"]} for file in taken for part in file["parts"]]
        filled = [reader for reader, file in zip(intake.needed, taken, strict=True) if file["parts"]]
        manifest = {
            "format": 1,
            "source": scrub(intake.source.place),
            "where": intake.source.where,
            "columns": intake.present(names, filled) if parts else names,
            "undated_rows": sum(file["undated"] for file in taken),
            "holds_undated": not intake.is_windowed,
            "dropped_by_where": sum(file["dropped_by_where"] for file in taken),
            "parts": parts,
        }
        snapshot = Snapshot(digest(manifest), self.url, manifest)
        write_atomically(snapshot.describe()["url"], json.dumps(manifest).encode())
        return snapshot

    def open(self, snapshot_id: str) -> Snapshot:
        files, path = filesystem(f"{self.url}/manifests/{snapshot_id}.json")
        with suppress(FileNotFoundError, ValueError):
            manifest = json.loads(files.cat_file(path))
            if digest(manifest) == snapshot_id:
                return Snapshot(snapshot_id, self.url, manifest)
        raise InputError(f"Snapshot {snapshot_id} is not in {self.url}, or its manifest is damaged.")

    def prune(
        self, keep_snapshot_ids: Collection[str], keep_cache_entries: Collection[str], *, delete: bool
    ) -> Pruned:
        """Remove what is not to be kept, or with `delete` false only count it.

        Make this object before drawing up the lists: if any run was active since then, they may be out of
        date, and nothing is removed.
        """
        if not delete:
            return self._sweep(set(keep_snapshot_ids), set(keep_cache_entries), delete=False)
        with self._prunings.held():
            if self._runs.held_since(self._opened, tidy=True):
                return Pruned(busy=True)
            return self._sweep(set(keep_snapshot_ids), set(keep_cache_entries), delete=True)

    def _sweep(self, snapshots: set[str], cache_entries: set[str], *, delete: bool) -> Pruned:
        files, root = filesystem(self.url)

        def listed(folder: str) -> dict[str, dict[str, Any]]:
            return {
                path.rpartition("/")[2]: info
                for path, info in files.find(f"{root}/{folder}", detail=True).items()
            }

        manifests = listed("manifests")
        kept = [self.open(name) for name in snapshots if f"{name}.json" in manifests]
        in_use = {f"{part['digest']}.parquet" for snapshot in kept for part in snapshot.manifest["parts"]}
        cache_entries = {entry.rpartition("/")[2] for entry in cache_entries}
        # Manifests first, so that none is ever left without its parts.
        going = [
            [info for name, info in manifests.items() if name.removesuffix(".json") not in snapshots],
            [info for name, info in listed("parts").items() if name not in in_use],
            [info for name, info in listed("cache").items() if name not in cache_entries],
            [
                info
                for info in listed("ledgers").values()
                if files.modified(info["name"]).timestamp() < self._opened - _LEDGER_LIFE_SECONDS
            ],
        ]
        every = [info for group in going for info in group]
        for info in every if delete else ():
            with suppress(FileNotFoundError):
                files.rm_file(info["name"])
        return Pruned(len(going[0]), len(going[1]), len(going[2]), sum(info["size"] for info in every))


def _current_windows(source: Source, job: Job) -> list[Window]:
    """The window for drift and, after it, any earlier one for outcomes."""
    windows = [job.window, *filter(None, [job.outcome_window])]
    if floor := source.not_before:
        return [Window(start=max(window.start or floor, floor), end=window.end) for window in windows]
    return windows
