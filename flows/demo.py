"""A made-up loan book with planted faults: daily files of applications, and outcomes that arrive later."""

import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

DAYS = 270
MATURITY_DAYS = 90

# How many days before the run's date each fault began.
FAULTS = {"channel_mix": 38, "broker_amounts": 24, "new_category": 16, "bureau_outage": 9, "income_units": 4}
BUREAU_FIELDS = ["bureau_score", "bureau_enquiries", "bureau_accounts"]

_MONITOR = """\
name = "demo"
model_version = "2026.1"

[current]
source = "applications"
last_days = 60
labels = {{ source = "outcomes.parquet", on = "application_id" }}

[benchmark]
source = "applications"
start = {start}
end = {end}
labels = {{ source = "outcomes.parquet", on = "application_id" }}

[columns]
exclude = ["application_id"]
time = "apply_date"
target = "bad"
maturity_days = {maturity}
decision = "decision"
approved_value = "accept"
score = "pd"
segments = ["channel"]

[features."bureau_*"]
source = "credit bureau"

[features.bureau_score]
description = "The credit bureau's risk score"

[features.monthly_income]
description = "Declared net income a month"

[analysis]
grain = "week"

[schedule]
cron = "0 2 * * *"
"""


def write_demo(folder: Path, as_of: date, *, rows_per_day: int = 400, seed: int = 7) -> Path:
    """Write the book as it is known on `as_of`, and return its monitor file.

    The benchmark ends early enough for the 30 nights before `as_of` to be backfilled.
    """
    book = loan_book(as_of, rows_per_day=rows_per_day, seed=seed)
    daily = folder / "applications"
    shutil.rmtree(daily, ignore_errors=True)
    daily.mkdir(parents=True)
    for (day,), applications in book.drop("bad").group_by("apply_date"):
        applications.write_parquet(daily / f"{day}.parquet")
    book.select("application_id", "bad").drop_nulls().write_parquet(folder / "outcomes.parquet")
    start = as_of - timedelta(DAYS)
    monitor = folder / "demo.toml"
    monitor.write_text(_MONITOR.format(start=start, end=start + timedelta(89), maturity=MATURITY_DAYS))
    return monitor


def loan_book(as_of: date, *, rows_per_day: int = 400, seed: int = 7) -> pl.DataFrame:
    """The applications of the `DAYS` days before `as_of`. Only approved, ripe ones have an outcome."""
    random = np.random.default_rng(seed)
    calendar = np.datetime64(as_of) - np.arange(DAYS, 0, -1)
    days = np.repeat(calendar, random.poisson(rows_per_day * np.where(np.is_busday(calendar), 1.1, 0.75)))
    days_ago = (np.datetime64(as_of) - days).astype(np.int64)
    book = _applicants(random, days_ago).with_columns(apply_date=days, days_ago=days_ago)

    log_odds = (
        -2.75
        - 0.013 * (pl.col("bureau_score") - 660)
        + 0.16 * (pl.col("bureau_enquiries") - 1.4)
        + 2.6 * (pl.col("debt_to_income") - 0.28)
        + 0.9 * (pl.col("card_utilisation") - 0.4)
        - 0.25 * (pl.col("housing") == "owner")
    )
    chance = 1 / (1 + (-log_odds).exp())
    approved = chance < 0.2
    went_bad = pl.Series(random.random(len(days))) < chance
    book = book.with_columns(
        application_id=pl.format("A{}", pl.int_range(pl.len()) + 1_000_000),
        pd=chance.round(5),
        decision=pl.when(approved).then(pl.lit("accept")).otherwise(pl.lit("decline")),
        bad=pl.when(approved & (pl.col("days_ago") >= MATURITY_DAYS)).then(went_bad.cast(pl.Int8)),
    )
    first = ["application_id", "apply_date"]
    return _break_the_feed(random, book).select(*first, pl.exclude(*first, "days_ago"))


def _applicants(random: np.random.Generator, days_ago: NDArray[np.int64]) -> pl.DataFrame:
    """Who applies. A campaign brings in the app's younger users, and brokers start to sell larger loans."""
    rows = len(days_ago)

    def pick(**shares: float) -> NDArray[np.str_]:
        return random.choice(list(shares), rows, p=list(shares.values()))

    channel = np.where(
        days_ago <= FAULTS["channel_mix"],
        pick(web=0.2, app=0.55, branch=0.1, broker=0.15),
        pick(web=0.45, app=0.15, branch=0.25, broker=0.15),
    )
    larger = (channel == "broker") & (days_ago <= FAULTS["broker_amounts"])
    age = np.where(channel == "app", 19 + random.gamma(3, 2.6, rows), 21 + random.gamma(5, 4.6, rows))
    quality = random.normal(size=rows)
    return pl.DataFrame(
        {
            "channel": channel,
            "age": age.clip(18, 85).astype(np.int32),
            "monthly_income": random.lognormal(8.0, 0.42, rows).round(),
            "employment": pick(salaried=0.66, self_employed=0.16, retired=0.1, part_time=0.08),
            "housing": pick(tenant=0.42, mortgage=0.3, owner=0.18, family=0.1),
            "region": pick(north=0.22, south=0.26, east=0.17, west=0.2, capital=0.15),
            "months_at_address": np.where(random.random(rows) < 0.06, np.nan, random.geometric(1 / 60, rows)),
            "loan_amount": random.lognormal(8.9 + 0.6 * larger, 0.55, rows).round(-2),
            "term_months": random.choice([12, 24, 36, 48, 60], rows, p=[0.1, 0.2, 0.35, 0.15, 0.2]),
            "purpose": pick(car=0.28, consolidation=0.32, home=0.2, education=0.07, holiday=0.13),
            "debt_to_income": random.beta(3.5, 9, rows).round(3),
            "card_utilisation": (0.4 - 0.08 * quality + random.normal(0, 0.2, rows)).clip(0, 1).round(3),
            "bureau_score": (660 + 58 * quality).clip(300, 850).astype(np.int32),
            "bureau_enquiries": random.poisson(1.3 * np.exp(-0.3 * quality)),
            "bureau_accounts": random.poisson(4.5, rows),
        }
    ).fill_nan(None)


def _break_the_feed(random: np.random.Generator, book: pl.DataFrame) -> pl.DataFrame:
    """Faults on the way to the warehouse, after the decision was made."""

    def since(fault: str, share: float = 1.0) -> pl.Expr:
        return (pl.col("days_ago") <= FAULTS[fault]) & pl.Series(random.random(book.height) < share)

    answered = ~since("bureau_outage", 0.3) & pl.Series(random.random(book.height) > 0.02)  # 2% have no file
    return book.with_columns(
        *(pl.when(answered).then(field).alias(field) for field in BUREAU_FIELDS),
        employment=pl.when(since("new_category", 0.07)).then(pl.lit("gig_worker")).otherwise("employment"),
        monthly_income=pl.col("monthly_income") * pl.when(since("income_units")).then(100).otherwise(1),
    )
