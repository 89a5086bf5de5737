"""Simulated lenders: healthy nights, and nights with one planted fault whose feature and onset are known."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl

from driftline.compute import Report
from driftline.compute.job import run_job
from driftline.compute.sample import as_sample
from driftline.compute.settings import Job

DAYS = 56
START = date(2026, 7, 6)
CHANNELS = np.array(["web", "branch", "broker"])
MIX = (0.5, 0.3, 0.2)
CLASSES = np.array(["a", "b", "c", "d", "e", "f"])


@dataclass(frozen=True)
class Lender:
    rows_a_day: int
    wobble: bool
    features: int = 40


def book(lender: Lender, random: np.random.Generator, start: date, mix_from: int = DAYS) -> pl.DataFrame:
    """Applications with decisions and outcomes. With wobble, each day has a mood of its own."""

    def mood(size: float) -> np.ndarray:
        return random.normal(0, size * lender.wobble, DAYS)

    day = np.repeat(np.arange(DAYS), random.poisson(lender.rows_a_day * np.exp(mood(0.12))))
    rows = len(day)
    channel = np.where(day < mix_from, random.choice(3, rows, p=MIX), random.choice(3, rows, p=MIX[::-1]))
    risk = random.standard_normal(rows)
    odds = -2.2 + 1.2 * risk
    approved = random.random(rows) < _logistic(1.2 + mood(0.08)[day])
    bad = random.random(rows) < _logistic(odds + mood(0.08)[day])
    columns = {
        "offset": day,
        "channel": CHANNELS[channel],
        "approved": approved,
        "bad": np.where(approved, bad, np.nan),
        "pd": _logistic(odds),
    }
    for index in range(lender.features - 1):
        signal = random.standard_normal(rows) + mood(0.08)[day]
        signal += risk * (index == 0) + 2.5 * (index == 5) * (channel == 2)
        missing = random.random(rows) < _logistic(mood(0.25)[day] + (-2.9, -2.0, -np.inf, -3.9)[index % 4])
        kinds = [
            lambda x: x,
            lambda x: np.round(3000 * np.exp(0.5 * x)),
            lambda x: np.floor(np.exp(0.8 * x)),
            lambda x: CLASSES[np.searchsorted([-0.4, 0.3, 0.8, 1.2, 1.7], x)],
            lambda x: np.round(650 + 50 * x),
        ]
        columns[f"x{index}"] = pl.Series(kinds[index % 5](signal)).set(pl.Series(missing), None)
    return pl.DataFrame(columns).with_columns(day=pl.lit(start) + pl.duration(days="offset"))


def _logistic(logit: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logit))


@dataclass(frozen=True)
class Fault:
    """`plant` gets the book, which rows are on or after the onset, and a uniform draw for each row."""

    feature: str | None
    rules: tuple[str, ...]
    plant: Callable[[pl.DataFrame, pl.Expr, pl.Expr], pl.DataFrame]
    cause: str | None = None
    dated: bool = True  # whether the onset can be told from the data
    early: bool = False  # outcomes are few, so these faults begin early enough to be seen in them


def _set(name: str, value: pl.Expr | float | str | None, where: Callable[..., pl.Expr] = lambda on, draw: on):
    value = value if isinstance(value, pl.Expr) else pl.lit(value)
    return lambda rows, on, draw: rows.with_columns(
        pl.when(where(on, draw)).then(value).otherwise(name).alias(name)
    )


def _share(share: float) -> Callable[..., pl.Expr]:
    return lambda on, draw: on & (draw < share)


def _first_days(on: pl.Expr, days: int) -> pl.Expr:
    return on & (pl.col("offset") < pl.col("offset").filter(on).min() + days)


x, MISSING, DRIFT = pl.col, ("missing_rate",), ("drift",)
LABELLED = pl.col("bad").is_not_nan()
FAULTS = {
    "drift, whole window": Fault(
        "x10", DRIFT, _set("x10", x("x10") + 0.5, lambda *_: pl.lit(True)), dated=False
    ),
    "drift, recent": Fault("x10", DRIFT, _set("x10", x("x10") + 0.6)),
    "drift, one segment": Fault(
        "x10", DRIFT, _set("x10", x("x10") + 1, lambda on, _: on & (x("channel") == "branch")), "segment"
    ),
    "drift, mix of segments": Fault("x5", DRIFT, lambda rows, *_: rows, "mix"),
    "missing, one day": Fault(
        "x4", MISSING, _set("x4", None, lambda on, draw: _first_days(on, 1) & (draw < 0.5))
    ),
    "missing, step": Fault("x4", MISSING, _set("x4", None, _share(0.15))),
    "missing, filled": Fault("x1", MISSING, _set("x1", x("x1").fill_null(3000))),
    "missing, nearly all": Fault("x4", MISSING, _set("x4", None, _share(0.98))),
    "new category": Fault("x3", ("new_category",), _set("x3", "z", _share(0.05))),
    "vanished category": Fault(
        "x3", ("vanished_category",), _set("x3", "a", lambda on, _: on & (x("x3") == "d"))
    ),
    "new segment": Fault("channel", ("new_segment",), _set("channel", "app", _share(0.08))),
    "vanished segment": Fault(
        "channel", ("vanished_segment",), lambda rows, on, _: rows.filter(~on | (x("channel") != "broker"))
    ),
    "new sentinel": Fault("x4", ("out_of_range",), _set("x4", -999, _share(0.05))),
    "change of units": Fault("x1", ("out_of_range",), _set("x1", x("x1") * 100)),
    "stuck": Fault("x14", ("stuck",), _set("x14", 650)),
    "column absent": Fault("x6", ("column_absent",), lambda rows, *_: rows.drop("x6"), dated=False),
    "column retyped": Fault("x6", ("column_retyped",), _set("x6", pl.format("grade {}", x("x6")))),
    "days absent": Fault(None, ("days_absent",), lambda rows, on, _: rows.filter(~_first_days(on, 2))),
    "volume collapses": Fault(None, ("volume",), lambda rows, on, draw: rows.filter(~on | (draw < 0.3))),
    "volume doubles": Fault(None, ("volume",), lambda rows, on, _: pl.concat([rows, rows.filter(on)])),
    "data stops": Fault(None, ("data_stopped",), lambda rows, on, _: rows.filter(~on)),
    "undated rows": Fault(None, ("undated_rows",), _set("day", None, _share(0.1)), dated=False),
    "approval rate": Fault(None, ("approval_rate",), _set("approved", False, _share(0.25))),
    "label coverage": Fault(None, ("label_coverage",), _set("bad", np.nan, _share(0.4))),
    "bad rate": Fault(
        None, ("bad_rate",), _set("bad", 1.0, lambda on, draw: on & LABELLED & (draw < 0.15)), early=True
    ),
    "reversed risk order": Fault("x0", ("risk_reversed",), _set("x0", -x("x0")), early=True),
    "score's AUC": Fault("pd", ("score_auc",), _set("pd", x("pd").reverse(), _share(0.7)), early=True),
    "calibration": Fault("pd", ("calibration",), _set("pd", x("pd") * 0.5), early=True),
}


def night(lender: Lender, seed: int, fault: Fault | None = None) -> tuple[Report, date]:
    """One night's report, and the fault's onset."""
    random = np.random.default_rng([seed, lender.rows_a_day, lender.wobble])
    onset = DAYS - int(random.integers(21, 36) if fault and fault.early else random.integers(7, 29))
    benchmark = book(lender, random, START - timedelta(DAYS))
    current = book(lender, random, START, onset if fault and fault.cause == "mix" else DAYS)
    if fault:
        current = current.with_columns(draw=random.random(current.height))
        current = fault.plant(current, pl.col("offset") >= onset, pl.col("draw"))
    columns = {"features": "x*", "time": "day", "target": "bad", "score": "pd", "segments": "channel"}
    job = {
        "columns": columns | {"decision": "approved", "approved_value": True},
        "analysis": {"grain": "week"},
        "as_of": START + timedelta(DAYS),
        "window": {"start": START, "end": START + timedelta(DAYS - 1)},
    }
    undated = current["day"].null_count()
    sample = as_sample(current.drop_nulls("day"))
    sample = type(sample)(sample.pieces, sample.types, undated)
    return run_job(sample, as_sample(benchmark), Job.parse(job)), START + timedelta(onset)


def outcome(lender: Lender, seed: int, fault: Fault) -> dict[str, bool | None]:
    """Whether the fault raised its alert, with its onset within 2 days, and with its cause and no other."""
    report, onset = night(lender, seed, fault)
    alerts = [row for row in report.tables["alerts"].to_dicts() if row["feature"] == fault.feature]
    # The whole table has many rules, so there only the fault's own counts.
    own = [row for row in alerts if row["rule"] in fault.rules] or (alerts if fault.feature else [])
    causes = set(report.tables["causes"].filter(pl.col("feature").eq_missing(fault.feature))["cause"])
    return {
        "found": bool(own),
        "dated": abs((own[0]["since"] - onset).days) <= 2 if own and fault.dated else None,
        "explained": causes & {"mix", "segment"} == {fault.cause} if own and fault.cause else None,
    }
