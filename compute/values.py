"""What counts as a number, a category and a missing value, for files and in-memory tables alike."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# Missing in a column of numbers or dates, and ordinary values in a column of text.
MISSING_WORDS = (
    *("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "#null!"),
    *("\\n", "none", "nil", "missing", "(blank)", ".", "-", "--", "–", "—", "?"),
)
SPACES = " \0\t\r\n\u00a0\u202f\u2009\ufeff\u200b"
UNITS = "%$€£¥₹"
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# The second form is the Indian one, 12,34,567.
_GROUPED = r"^[+-]?[1-9](\d{0,2}([, '’\x{a0}\x{202f}\x{2009}]\d{3})+|\d?(,\d\d)+,\d{3})(\.\d*)?$"
# Leading zeros, or more digits than a float holds.
CODE = r"^(0\d+|\d{16,})$"
# A fraction that a number would not spell so: 2.50, or the version 1.10.
TRAILING_ZEROS = r"^(-?\d+\.\d*[1-9])0+$"


def column_key(name: str) -> str:
    """Equal for headers that differ only in case or spaces."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split()).strip(SPACES)


def match_columns(wanted: Iterable[str], available: Iterable[str]) -> dict[str, str]:
    """The header that each wanted name stands for: the same one or, failing that, the nearest spelling."""
    names, free = list(wanted), list(available)
    found: dict[str, str] = {}
    for spelling in (str, column_key, lambda name: column_key(name).replace("_", "")):
        taken = set(found.values())
        headers = {spelling(header): header for header in reversed(free) if header not in taken}
        found |= {n: headers[spelling(n)] for n in names if n not in found and spelling(n) in headers}
        if len(found) == len(names):
            break
    return found


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def plain(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array with no dictionary or extension around it, and text as `string`."""
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        return plain(values.dictionary).take(values.indices)
    if isinstance(values, pa.ExtensionArray):
        return plain(values.storage)
    return values.cast(pa.string()) if is_text(values.type) else values


def fits(text: pa.Array, pattern: str) -> pa.Array:
    """Which cells match a regular expression. A null does not."""
    return pc.match_substring_regex(text, pattern).fill_null(False)


def is_missing_word(lowered: pa.Array) -> pa.Array:
    return pc.or_(pc.is_in(lowered, pa.array(MISSING_WORDS)), lowered.is_null())


def parse_numbers(text: pa.Array) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Numbers, with NaN where a cell is missing or unreadable, and which cells were unreadable.

    A unit is dropped and the number kept as written: `12.5%` is 12.5.
    """
    text = pc.utf8_lower(pc.utf8_trim(plain(text).cast(pa.string()), SPACES + "\"'"))
    simple = fits(text, _NUMBER)
    numbers = _floats(text, simple)
    stray = ~pc.or_(simple, is_missing_word(text)).to_numpy(zero_copy_only=False)
    if stray.any():
        undressed = _undress(text.filter(stray))
        numbers[stray] = _floats(undressed, fits(undressed, _NUMBER))
        stray &= np.isnan(numbers)
    return numbers, stray


def _floats(text: pa.Array, readable: pa.Array) -> NDArray[np.float64]:
    numbers = pc.if_else(readable, text, None).cast(pa.float64())
    return np.array(numbers.to_numpy(zero_copy_only=False), dtype=np.float64)


def _undress(text: pa.Array) -> pa.Array:
    """Without the units, signs and separators that spreadsheets put on a number."""
    text = pc.utf8_normalize(text, "NFKC")
    unit = f"[{SPACES}]*[{UNITS}][{SPACES}]*"
    for pattern, replacement in [
        (f"^{unit}[-–]$|^[-–]{unit}$", "0"),  # the accounting format's zero
        ("^[−–]", "-"),
        (rf"^([-+(]?){unit}|{unit}(\)?)$", r"\1\2"),
        (r"^\((\d.*)\)$|^(\d.*)-$", r"-\1\2"),
        ("^true$", "1"),
        ("^false$", "0"),
        ("∞", "inf"),
    ]:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return pc.if_else(fits(text, _GROUPED), pc.replace_substring_regex(text, r"[^\d.-]", ""), text)


def is_numeric_text(distinct: pa.Array, rows: NDArray[Any]) -> bool:
    """Whether a text column, given as its distinct values and their row counts, is one of numbers."""
    numbers, stray = parse_numbers(distinct)
    readable = ~np.isnan(numbers)
    if not readable.any():
        return False
    words = pc.utf8_trim(plain(distinct).cast(pa.string()), SPACES + "\"'")
    code = fits(words, CODE).to_numpy(zero_copy_only=False)
    # Codes are whole numbers: among fractions, a leading zero is padding.
    if code.any() and (numbers[readable] == np.floor(numbers[readable])).all():
        return False
    if _are_versions(words.filter(readable)):
        return False
    good, strays = rows[readable].sum(), rows[stray].sum()
    if readable.sum() > 20:
        # Many numbers beside a word or two, such as "refused", are still a measurement.
        return bool(strays <= good * (1.0 if stray.sum() <= 3 else 0.05))
    # Among few numbers, a word that recurs is a class of its own, as in 0, 1, 2, "3+".
    return bool(strays <= max(good * 0.005, 1 if good >= 9 else 0))


def _are_versions(words: pa.Array) -> bool:
    """Whether 1.10 stands beside 1.1, other than in files that differ in how they round every number."""
    if len(words) > 200 or fits(words, r"^\d+(\.(0|[1-9]\d?))?$").false_count:
        return False
    spellings = set(words.to_pylist())
    twice = {word[-2:] for word in spellings if "." in word and word + "0" in spellings}
    return bool(twice) and twice <= {".1", ".2"}


def category_labels(values: pa.Array) -> pa.Array:
    """Values as trimmed text that agrees across types, with null for what is missing. 1.10 is not 1.1."""
    values = plain(values)
    if pa.types.is_floating(values.type):
        wide = values.cast(pa.float64())
        whole = pc.and_(pc.equal(wide, pc.floor(wide)), pc.less(pc.abs(wide), 2.0**63))
        integers = pc.if_else(whole, wide, None).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(pc.is_nan(wide), None, pc.coalesce(integers, values.cast(pa.string())))
    if pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        return values.cast(pa.string())
    if pa.types.is_binary(values.type) or pa.types.is_fixed_size_binary(values.type):
        encoded = values.dictionary_encode()
        return pa.array([raw.hex() for raw in encoded.dictionary.to_pylist()], pa.string()).take(
            encoded.indices
        )
    text = pc.utf8_trim(values.cast(pa.string()), SPACES)
    if pc.string_is_ascii(text).false_count:
        text = pc.utf8_normalize(text, "NFC")
    text = pc.replace_substring_regex(text, r"^(-?(?:0|[1-9]\d*))\.0+$", r"\1")
    if pa.types.is_decimal(values.type):
        text = without_trailing_zeros(text)
    lowered = pc.ascii_lower(text)
    text = pc.if_else(pc.is_in(lowered, pa.array(["true", "false"])), lowered, text)
    return pc.if_else(pc.equal(text, ""), None, text)


def without_trailing_zeros(labels: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(labels, TRAILING_ZEROS, r"\1")
