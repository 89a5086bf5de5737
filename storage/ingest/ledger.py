"""What last night learnt about each source file, so that an unchanged file is not opened again."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...compute.digests import code_version, digest
from ...compute.files import filesystem, write_atomically


class Ledger:
    """JSON values, each under everything that it was made from. Losing the ledger only costs time."""

    def __init__(self, url: str | None) -> None:
        self._url = url
        self._known: dict[str, Any] = {}
        self._used: dict[str, Any] = {}
        if url is None:
            return
        files, path = filesystem(url)
        with suppress(FileNotFoundError, ValueError, TypeError):
            checksum, entries = json.loads(files.cat_file(path))
            if checksum == digest(entries):
                self._known = entries

    def recall(
        self, made_from: Any, make: Callable[[], Any], still_good: Callable[[Any], bool] = bool
    ) -> Any:
        """The stored value, or a new one. With `made_from` None, the value is one that cannot be kept."""
        if made_from is None:
            return make()
        key = digest([code_version("storage"), code_version(), made_from])  # other code may read it otherwise
        if key not in self._used:
            self._used[key] = (
                self._known[key] if key in self._known and still_good(self._known[key]) else make()
            )
        return self._used[key]

    def save(self) -> None:
        """Keep what this run used, and forget the rest."""
        if self._url:
            write_atomically(self._url, json.dumps([digest(self._used), self._used]).encode())
