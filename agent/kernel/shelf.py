"""The folder that a kernel may read: copies of report tables, and of what a person attached."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...compute.errors import InputError
from ...compute.report import Report

_READ_ONLY = 0o400


class Shelf:
    """Copies, since a running sandbox takes no new mount, and a cell on the host could change originals."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tables: dict[tuple[str, str], str] = {}
        self.files: list[str] = []
        (folder / "files").mkdir(parents=True)

    def answer(self, question: str, arguments: list[Any], reports: Mapping[str, Report]) -> Any:
        """What the runner asks, when a cell first wants it."""
        match question, arguments:
            case "files", []:
                return self.files
            case "reports", []:
                return list(reports)
            case "report", [str(report_id)]:
                report = reports[report_id]
                return vars(report) | {"tables": list(report.tables), "status": report.status}
            case "table", [str(report_id), str(name)]:
                if (report_id, name) not in self._tables:
                    path = self._folder / f"{len(self._tables)}.arrow"
                    reports[report_id].tables[name].write_ipc(path)
                    path.chmod(_READ_ONLY)
                    self._tables[report_id, name] = path.name
                return self._tables[report_id, name]
        raise LookupError(question)

    def add_file(self, path: Path) -> str:
        if not path.is_file():
            raise InputError(f"{path} is neither a file nor a snapshot of this session.")
        copy = self._place(path.name)
        try:
            shutil.copyfile(path, copy)
        except OSError as error:
            copy.unlink(missing_ok=True)
            raise InputError(f"Cannot attach {path}: {error.strerror}.") from None
        copy.chmod(_READ_ONLY)
        self.files.append(copy.name)
        return copy.name

    def add_snapshot(self, name: str, snapshot_id: str) -> str:
        """A folder of the snapshot's own Parquet parts, in order."""
        from ...compute.files import filesystem
        from ...storage.snapshots import Snapshots

        pieces = Snapshots().open(snapshot_id).sample().pieces
        urls = [piece.source for piece in pieces if 0 in piece.row_groups]  # a part may be several pieces
        folder = self._place(name)
        folder.mkdir()
        try:
            for number, url in enumerate(urls):
                files, path = filesystem(url)
                files.get_file(path, str(copy := folder / f"{number:06}.parquet"))
                copy.chmod(_READ_ONLY)
        except OSError as error:
            shutil.rmtree(folder)
            raise InputError(f"Cannot attach {name}: {error.strerror or type(error).__name__}.") from None
        self.files.append(name)
        return name

    def _place(self, name: str) -> Path:
        if name in self.files:
            raise InputError(f"Something called {name!r} is attached already, and is never overwritten.")
        return self._folder / "files" / name
