from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest

from driftline.compute.errors import InputError
from driftline.compute.selection import candidate_features, reason_to_leave_out
from driftline.compute.settings import Columns

ROWS = 2_000
random = np.random.default_rng(0)
DAYS = np.sort(random.integers(20_454, 20_454 + 90, ROWS)).astype(np.int32)
DATES = [date(1970, 1, 1) + timedelta(int(day)) for day in DAYS]
BAD = (random.random(ROWS) < 0.2).astype(float)
NOISE = random.normal(size=ROWS)

REAL = {
    "temperature": (DAYS - DAYS[0]) / 4 + NOISE,
    "daily_rate": random.random(90)[DAYS - DAYS[0]],
    "income": random.permutation(200_000)[:ROWS],
    "amount_in_dong": random.lognormal(18, 1, ROWS).round(),
    "bureau_score": BAD * 8 + NOISE,
    "past_default": np.where(random.random(ROWS) < 0.1, 1 - BAD, BAD),
    "branch_id": random.integers(0, 30, ROWS),
    "paid": NOISE.round(3),
    "duration_in_month": random.integers(6, 60, ROWS),
    "zip3": [f"{code:03}" for code in random.integers(0, 900, ROWS)],
    "text_numbers": [f" {value:.4f}" for value in NOISE],
    "constant": np.zeros(ROWS),
    "with_infinity": np.where(BAD + NOISE > 2, np.inf, NOISE.round()),
    "empty": [None] * ROWS,
}
NOT_FEATURES = {
    "CustomerID": (random.integers(0, 900, ROWS), "identifier"),
    "ref": ([f"A{n:x}z" for n in random.permutation(ROWS)], "identifier"),
    "x1": (40_000_000 + random.permutation(ROWS), "identifier"),
    "instant": (np.arange(ROWS) * 7, "row counter"),
    "note": ([f"called on line {n}" for n in range(ROWS)], "free text"),
    "born": ([day - timedelta(9_000) for day in DATES], "another date or time"),
    "opened": ([f"{day:%b-%Y}" for day in DATES], "another date or time"),
    "x2": ([int(f"{day:%Y%m%d}") for day in DATES], "another date or time"),
    "x3": ([f"{day:%B}" for day in DATES], "stand-in for the date"),
    "year": ([2026] * ROWS, "stand-in for the date"),
    "days_on_book": (DAYS.max() - DAYS, "stand-in for the date"),
    "status": (np.where(BAD, "written off", random.choice(["open", "paid"], ROWS)), "near-copy of the label"),
    "recoveries": (BAD * np.abs(NOISE), "near-copy of the label"),
    "history": ([[1]] * ROWS, "not numbers or text"),
}


@pytest.mark.parametrize("name", REAL)
def test_real_features_stay(name):
    assert reason_to_leave_out(name, pa.array(REAL[name]), DAYS, BAD) is None


@pytest.mark.parametrize("name", NOT_FEATURES)
def test_the_rest_is_left_out(name):
    values, reason = NOT_FEATURES[name]
    assert reason_to_leave_out(name, pa.array(values), DAYS, BAD) == reason


def test_a_small_frame_gives_too_little_evidence():
    assert reason_to_leave_out("x", pa.array(range(1, 101)), np.arange(100, dtype=np.int32), None) is None
    assert reason_to_leave_out("x", pa.array(list("abcd")), None, np.array([0.0, 0, 1, 1])) is None


AVAILABLE = ["id", "When", "bureau_a", "bureau_b", "a*", "ab", "pd", "bad", "channel"]


def candidates(**settings):
    return candidate_features(
        AVAILABLE, Columns.parse({"time": "when", "target": "bad", "score": "pd"} | settings)
    )


def test_default_features_are_the_columns_without_a_role():
    features, on_trial = candidates(exclude=["bureau_*"], segments=["channel"], categorical=["ab"])
    assert (features, on_trial) == (["id", "a*", "ab", "pd"], {"id", "a*"})


def test_listed_features_are_taken_on_trust():
    assert candidates(features=["b*", "a*", "ID"]) == (["bureau_a", "bureau_b", "a*", "id", "pd"], set())


@pytest.mark.parametrize("key", ["features", "exclude", "sensitive", "categorical"])
def test_a_typo_is_an_error(key):
    with pytest.raises(InputError, match=f"{key}: .* 'chanel'. Did you mean 'channel'"):
        candidates(**{key: ["chanel"]})
