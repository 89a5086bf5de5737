"""Report tables from blocks of NumPy columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from .report import schema

# Columns that broadcast to one shape. What a block lacks, or holds as NaN or infinity, is null.
Block = Mapping[str, Any]


def text(values: Sequence[str | None]) -> Any:
    return np.array(values, object)


def table_from_blocks(table: str, blocks: Sequence[Block]) -> pl.DataFrame:
    shapes = [np.broadcast(*block.values()).shape for block in blocks]
    stops = np.cumsum([int(np.prod(shape)) for shape in shapes], dtype=np.intp).tolist()
    columns = []
    for name, dtype in schema(table).items():
        is_object = dtype in (pl.String, pl.Boolean)
        values = np.full(stops[-1] if stops else 0, None if is_object else np.nan)
        for block, shape, start, stop in zip(blocks, shapes, [0, *stops], stops, strict=False):
            if (given := block.get(name)) is not None:
                values[start:stop].reshape(shape)[...] = given
        if is_object:
            columns.append(pl.Series(name, values.tolist(), dtype))
        else:
            values[np.isinf(values)] = np.nan
            column = pl.Series(name, values, nan_to_null=True)
            if dtype != pl.Float64:
                column = column.cast(pl.Int64).cast(dtype)
            columns.append(column)
    return pl.DataFrame(columns)
