"""Arrow columns as NumPy arrays of numbers or codes, by the type rules in `values`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .settings import Value
from .values import category_labels, is_text, parse_numbers, plain

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]
Array = NDArray[Any]

# For each byte of Arrow's validity bitmap, what to add to its eight values: 0, or NaN for a null.
_BLANKS = np.where(np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little"), 0.0, np.nan)
_DTYPES = {pa.from_numpy_dtype(code): np.dtype(code) for code in "f8 f4 i8 i4 i2 i1 u8 u4 u2 u1".split()}  # noqa: SIM905


def to_numbers(values: pa.Array) -> tuple[Floats, Mask | None]:
    """A fresh array with NaN for what is missing or unreadable, and which cells, if any, were unreadable."""
    if dtype := _DTYPES.get(values.type):
        validity, data = values.buffers()
        span = slice(values.offset, values.offset + len(values))
        raw = np.frombuffer(data or b"", dtype, span.stop)[span]
        if not values.null_count:
            return raw + np.float64(0), None  # the sum also turns −0.0 into 0.0
        bitmap = np.frombuffer(validity, np.uint8)[span.start // 8 : (span.stop + 7) // 8]
        numbers = _BLANKS.take(bitmap, axis=0).ravel()[span.start % 8 :][: len(values)]
        with np.errstate(invalid="ignore"):  # the slot of a null may hold any bits
            return np.add(numbers, raw, out=numbers), None
    if pa.types.is_dictionary(values.type) and len(values.dictionary) <= len(values):
        numbers, stray = to_numbers(values.dictionary)
        index = _indices(values)
        return np.append(numbers, np.nan)[index], None if stray is None else np.append(stray, False)[index]
    values = plain(values)
    if is_text(values.type) or pa.types.is_decimal(values.type):  # a decimal's digits give the nearest float
        numbers, stray = parse_numbers(values)
        return numbers + 0.0, stray if stray.any() else None
    if is_number_type(values.type) or pa.types.is_null(values.type):
        return to_numbers(values.cast(pa.float64(), safe=False))
    return np.full(len(values), np.nan), values.is_valid().to_numpy(zero_copy_only=False)


def is_number_type(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def to_labels(values: pa.Array) -> tuple[pa.Array, Array]:
    """Labels, the last of them null, and each row's position among them. A label may stand twice."""
    if not pa.types.is_dictionary(values.type):
        values = plain(values)
        if pa.types.is_nested(values.type) or pa.types.is_null(values.type):
            return pa.nulls(1, pa.string()), np.zeros(len(values), np.int32)
        values = values.dictionary_encode()
    return pa.concat_arrays([category_labels(values.dictionary), pa.nulls(1, pa.string())]), _indices(values)


def _indices(values: pa.DictionaryArray) -> Array:
    indices = values.indices.cast(pa.int32())
    if indices.null_count:
        indices = indices.fill_null(len(values.dictionary))
    return np.frombuffer(indices.buffers()[1] or b"", np.int32, len(indices), 4 * indices.offset)


def labels_of(declared: Sequence[Value]) -> list[str]:
    """Values from the settings, spelled as `category_labels` spells the data's."""
    return [_label_of(value) for value in declared]


@lru_cache(4096, typed=True)
def _label_of(value: Value) -> str:
    return str(category_labels(pa.array([value]))[0].as_py() or "")


def positions(labels: pa.Array, known: Sequence[str] | pa.Array, absent: int) -> Ints:
    """Each label's position in `known`."""
    known = known if isinstance(known, pa.Array) else pa.array(known, pa.string())
    return np.array(pc.index_in(labels, known).fill_null(absent), dtype=np.intp)


def ratio(part: Array | float, whole: Array | float) -> Floats:
    """part / whole, and NaN where the whole is 0."""
    return part / np.where(whole, whole, np.nan)


def run_starts(ordered: Array) -> Ints:
    """Where each run of equal values begins."""
    first = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return np.flatnonzero(first)
