"""Baselines, and the surveys and counts of unchanged files, kept between nights.

An entry's name is a digest of all that decided it, so it is never stale; one that fails its checksum is
computed again.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
import polars as pl

from .arrays import Array
from .counts import Counts, merge
from .digests import code_version, digest
from .files import filesystem, write_atomically
from .sample import Piece
from .scan import Scan, count

# Settings that change no count of a given set of bins.
_AFTER_THE_SCAN = {"features", "exclude", "sensitive", "maturity_days", "score_kind"}


def scan_digest(scan: Scan) -> str:
    binnings = [binning.fields for binning in scan.layout.binnings]
    columns = scan.columns.model_dump(exclude=_AFTER_THE_SCAN)
    return digest([code_version(), binnings, columns, list(scan.segments.items()), scan.exact_scores])


def counts_entry(piece: Piece, scan: str) -> str:
    return f"{digest([piece.digest, scan])}.counts"


@dataclass(frozen=True)
class Cache:
    url: str

    def load(self, name: str) -> tuple[Any, dict[str, Array]] | None:
        """An entry's JSON value and arrays. Nothing is unpickled: others may be able to write here."""
        files, path = filesystem(f"{self.url}/{name}")
        try:
            data = files.cat_file(path)
        except FileNotFoundError:
            return None
        if data[:4] != crc32(data[4:], crc32(name.encode())).to_bytes(4):
            return None
        start = data.index(b"\n", 4) + 1
        value, shapes = json.loads(data[4:start])
        arrays = {}
        for key, (dtype, shape) in shapes.items():
            arrays[key] = np.frombuffer(data, dtype, int(np.prod(shape)), start).reshape(shape).copy()
            start += arrays[key].nbytes
        return value, arrays

    def save(self, name: str, value: Any, arrays: dict[str, Array]) -> None:
        shapes = {key: (array.dtype.str, array.shape) for key, array in arrays.items()}
        body = b"".join(
            [json.dumps([value, shapes]).encode(), b"\n", *(a.tobytes() for a in arrays.values())]
        )
        write_atomically(f"{self.url}/{name}", crc32(body, crc32(name.encode())).to_bytes(4) + body)

    def count(self, pieces: Sequence[Piece], scan: Scan, scan_id: str) -> Counts:
        return merge(*(self._count_piece(piece, scan, counts_entry(piece, scan_id)) for piece in pieces))

    def _count_piece(self, piece: Piece, scan: Scan, name: str) -> Counts:
        if entry := self.load(name):
            unseen, arrays = entry
            cells, sums, extremes = (arrays.pop(key) for key in ("cells", "sums", "extremes"))
            return Counts(cells, sums, extremes, unseen, pl.DataFrame(arrays) if arrays else None)
        counts = count([piece], scan)
        arrays = {"cells": counts.cells, "sums": counts.sums, "extremes": counts.extremes}
        if counts.scores is not None:
            arrays |= {column.name: column.to_numpy() for column in counts.scores}
        self.save(name, counts.unseen, arrays)
        return counts
