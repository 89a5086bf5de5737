from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.compute.dates import NO_DAY, settle_date_format, to_days
from driftline.compute.errors import InputError


def read(values, declared=None, zone="UTC"):
    values = pa.array(values)
    days = to_days("when", values, settle_date_format("when", [values], declared), zone)
    return [None if day == NO_DAY else date(1970, 1, 1) + timedelta(int(day)) for day in days]


@pytest.mark.parametrize(
    ("written", "declared"),
    [
        *[
            (text, None)
            for text in ("2018/5/1", "20180501", "201805", "2018-05", "May-2018", "May-18", "05/2018")
        ],
        *[
            (text, None)
            for text in ("1 May 2018", "Tue, May 1st, 2018", "01MAY2018:10:00:00", "2018年5月1日")
        ],
        *[(value, None) for value in (20180501, 201805.0, " 2018-05-01 23:59:59.5", date(2018, 5, 1))],
        ("01/05/2018", "%d/%m/%Y"),
        ("5/1/18 3:04 PM", "%m/%d/%y %I:%M %p"),
        ("18.05.01", "%y.%m.%d"),
        (20180501235959, "%Y%m%d%H%M%S"),
        ("2018-05-01", "%d/%m/%Y"),
        (43221.75, "excel"),
        ("21305", "SAS"),
    ],
)
def test_the_first_of_may(written, declared):
    assert read([written, None], declared) == [date(2018, 5, 1), None]


@given(
    st.lists(st.dates(date(1970, 1, 1), date(2060, 1, 1))),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%Y%m%d", "%d-%b-%y", "%B %d, %Y"]),
)
def test_dates_read_back_once_one_shows_the_order(days, pattern):
    days = [*days, date(2020, 1, 31)]
    assert read([day.strftime(pattern) for day in days]) == days


def test_either_sample_can_settle_the_order():
    assert settle_date_format("when", [pa.array(["1/2/11"]), pa.array(["1/13/11"])], None) == "%m/%d/%Y"
    assert settle_date_format("when", [pa.array([date(2020, 1, 1)])], "%d/%m/%Y") is None


def test_the_time_zone_decides_the_day_of_zoned_times_alone():
    written = [
        "2026-03-01T23:30:00Z",
        "2026-03-02 03:30+05:30",
        "2026-03-01 10:30 PM -0030",
        "2026-03-01 23:30",
    ]
    assert [day.day for day in read(written, zone="Europe/Warsaw")] == [2, 1, 2, 1]
    assert read([datetime(2026, 3, 1, 23, 30, tzinfo=UTC)], zone="Europe/Warsaw") == [date(2026, 3, 2)]
    assert read([datetime(1969, 12, 31, 23, 30)], zone="Europe/Warsaw") == [date(1969, 12, 31)]


def test_missing_words_have_no_day():
    assert read(["", "NA", "NaT", "0000-00-00"]) == [None] * 4


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (["01/02/2024", "01/03/2024"], "day first or month first. Set date_format"),
        (["13/02/2024", "02/13/2024"], "mixes"),
        (["18/05/01", "18/05/13", "18/05/30"], "year first or last"),
        ([43221], '"excel"'),
        (["2018-02-30"], "not a date"),
        (["Ann Smith"], "shaped like 'aaa aaaaa'"),
    ],
)
def test_doubt_is_never_guessed_away(written, cause):
    with pytest.raises(InputError, match=cause):
        read(written)


def test_a_month_keeps_its_last_zero():
    assert to_days("d", pa.array(["1970.10", "10.1970"]), None, "UTC").tolist() == [273, 273]
    with pytest.raises(InputError, match="date_format"):
        to_days("d", pa.array([1970.09, 1970.10]), None, "UTC")
