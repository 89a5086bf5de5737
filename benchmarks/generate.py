"""Seeded tables for the benchmarks: half floats, two fifths integers, a tenth text; 0 to 15% missing."""

from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

BENCHMARK_START = date(2026, 3, 1)
CURRENT_START = date(2026, 7, 1)
BLOCK_ROWS = 250_000


def feature_names(features: int) -> list[str]:
    return [f"x{index:04d}" for index in range(features)]


def _feature(index: int, risk: np.ndarray, random: np.random.Generator) -> pa.Array:
    rows = len(risk)
    signal = random.standard_normal(rows) + 0.1 * (index % 7) * risk
    missing = random.random(rows) < (index * 7 % 16) / 100
    if index % 10 < 5:
        return pa.array(np.exp(signal) * 1000 if index % 2 else signal, mask=missing)
    if index % 10 < 9:
        spread = (1.5, 8, 60, 2000)[index % 10 - 5]
        return pa.array(np.abs(signal * spread).astype(np.int64), mask=missing)
    names = pa.array([f"level {level}" for level in range(5 + index % 30)])
    return names.take(pa.array((np.abs(signal) * len(names) / 3).astype(np.int64) % len(names), mask=missing))


def write(
    path: Path,
    *,
    rows: int,
    features: int,
    start: date,
    seed: int,
    days: int = 92,
    segments: int = 4,
    ordered: bool = True,
) -> Path:
    """One Parquet file, in date order or not, written a block at a time."""
    random = np.random.default_rng(seed)
    first_day = (start - date(1970, 1, 1)).days
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = None
    for offset in range(0, rows, BLOCK_ROWS):
        position = np.arange(offset, min(rows, offset + BLOCK_ROWS))
        day = position * days // rows if ordered else random.integers(0, days, len(position))
        risk = random.standard_normal(len(position))
        channels = pa.array([f"channel {index}" for index in range(segments)])
        columns = {
            "day": pa.array((first_day + day).astype(np.int32), pa.date32()),
            "bad": pa.array((random.random(len(risk)) < 1 / (1 + np.exp(2.7 - risk))).astype(np.int8)),
            "channel": channels.take(random.integers(0, segments, len(risk))),
        }
        columns |= {name: _feature(index, risk, random) for index, name in enumerate(feature_names(features))}
        block = pa.table(columns)
        writer = writer or pq.ParquetWriter(path, block.schema)
        writer.write_table(block)
    writer.close()
    return path


def pair(folder: Path, current_rows: int, benchmark_rows: int, features: int, **shape) -> tuple[Path, Path]:
    """The current and benchmark files of one shape, made once."""
    name = "-".join(str(part) for part in (current_rows, benchmark_rows, features, *shape.items()))
    folder /= "".join(letter for letter in name if letter.isalnum() or letter == "-")
    current, benchmark = folder / "current.parquet", folder / "benchmark.parquet"
    if not (folder / "done").exists():
        write(current, rows=current_rows, features=features, start=CURRENT_START, seed=1, **shape)
        write(benchmark, rows=benchmark_rows, features=features, start=BENCHMARK_START, seed=2, **shape)
        (folder / "done").touch()
    return current, benchmark
