"""Keeps runs and pruning apart, on any shared storage.

Each side first writes its lease and then looks for the other's, so at least one of them sees the other.
A lease lapses soon after its process dies.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from ...compute.files import filesystem, write_atomically

_LASTS_SECONDS = 120


class Leases:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._own: set[str] = set()

    @contextmanager
    def held(self) -> Iterator[None]:
        name = f"{uuid4().hex}.lease"
        self._own.add(name)
        released = threading.Event()

        def extend(seconds: float) -> None:
            write_atomically(f"{self._folder}/{name}", str(time.time() + seconds).encode())

        def renew() -> None:
            while not released.wait(_LASTS_SECONDS / 4):
                with suppress(OSError):
                    extend(_LASTS_SECONDS)

        extend(_LASTS_SECONDS)
        renewing = threading.Thread(target=renew, daemon=True)
        renewing.start()
        try:
            yield
        finally:
            released.set()
            renewing.join()
            with suppress(OSError):  # a full disk must not hide the error that it caused
                extend(0)

    def held_since(self, moment: float, *, tidy: bool = False) -> bool:
        """Whether another holder had a lease at any time after `moment`. `tidy` removes long-lapsed ones."""
        files, path = filesystem(self._folder)
        found = False
        for lease in files.find(path):
            with suppress(FileNotFoundError, ValueError):
                if lease.endswith(".lease") and lease.rpartition("/")[2] not in self._own:
                    until = float(files.cat_file(lease))
                    found |= until > moment
                    if tidy and until < moment - 86_400:
                        files.rm_file(lease)
        return found
