from decimal import Decimal
from math import inf

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.compute.values import category_labels, is_numeric_text, match_columns, parse_numbers


def test_numbers_as_people_write_them():
    written = {
        "  12 ": 12,
        '"3.5"': 3.5,
        "12.5%": 12.5,
        "$1,234.50": 1234.5,
        "-$4": -4,
        "1\u00a0234.5 €": 1234.5,
        "1'234": 1234,
        "12,34,567": 1234567,
        "(1,200)": -1200,
        "7-": -7,
        " $-   ": 0,
        "−2": -2,
        "１２": 12,
        "1E-3": 0.001,
        "TRUE": 1,
        "false": 0,
        "-Infinity": -inf,
    }
    numbers, stray = parse_numbers(pa.array(list(written)))
    assert numbers.tolist() == list(written.values())
    assert not stray.any()


def test_missing_words_are_missing_and_other_words_are_strays():
    missing, strays = (
        [None, "", " ", "NA", "n/a", "#N/A", "Missing", "null"],
        ["ca. 5", "1,5", "1 2", "#DIV/0!"],
    )
    numbers, stray = parse_numbers(pa.array(missing + strays).dictionary_encode())
    assert np.isnan(numbers).all()
    assert stray.tolist() == [False] * len(missing) + [True] * len(strays)


@given(st.lists(st.floats(allow_nan=False)))
def test_a_float_reads_back_exactly(values):
    assert parse_numbers(pa.array(map(repr, values), pa.string()))[0].tolist() == values


@pytest.mark.parametrize(
    ("counts", "numeric"),
    [
        ({"1": 500, "2": 499, "oops": 1}, True),
        ({"1.5": 10, "Missing": 990}, True),
        ({**{str(n): 10 for n in range(80)}, "refused": 200}, True),
        ({"0": 500, "1": 300, "2": 160, "3+": 40}, False),
        ({"00123": 5, "10115": 500}, False),
        ({"4111111111111111111": 5}, False),
        ({"1.1": 50, "1.2": 50, "1.10": 50}, False),
        ({"1.1": 50, "1.10": 50, "1.5": 50, "1.50": 50}, True),
        ({"none": 50}, False),
        ({"none": 50, "bank": 5}, False),
    ],
)
def test_numbers_or_categories(counts, numeric):
    assert is_numeric_text(pa.array(list(counts)), np.array(list(counts.values()))) is numeric


@pytest.mark.parametrize(
    ("label", "spellings"),
    [
        ("1", [1, 1.0, " 1.0", Decimal("1.00")]),
        ("2.5", [2.5, "2.5", Decimal("2.500"), np.float32(2.5)]),
        ("12345678901", [12345678901, 12345678901.0]),
        ("true", [True, "TRUE", "True"]),
        ("Kraków", ["Krako\u0301w", "Kraków\0"]),
        ("007", ["007"]),
        ("1.10", ["1.10"]),
        ("NA", ["NA"]),
        (None, [None, float("nan"), "", "  "]),
    ],
)
def test_labels_agree_across_types(label, spellings):
    assert {category_labels(pa.array([each]))[0].as_py() for each in spellings} == {label}


def test_the_exact_header_wins_over_a_near_one():
    found = match_columns(["x", "X", "loan_amount", "absent"], ["X", "x", " Loan Amount "])
    assert found == {"x": "x", "X": "X", "loan_amount": " Loan Amount "}
