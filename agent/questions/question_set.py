"""The built-in questions, on the demo's nights. The questions are model-written and the replies scripted.

Expected rows are worked out here with Polars from whole loaded reports, apart from the SQL that is judged.
"""

from collections.abc import Iterator
from datetime import date
from typing import Any

import polars as pl
from polars import col

from ...storage import Store
from ..dispatcher import plain
from .evaluation import Case, Row

LAST_NIGHT = date(2026, 9, 16)  # a Wednesday, in the week 2026-W38
_INCOME, _LOAN, _BUREAU = "monthly_income", "loan_amount", "bureau_score"


class _Nights:
    def __init__(self, store: Store) -> None:
        self.reports = [store.load(entry.report_id) for entry in store.reports("demo")]  # newest first

    def rows(self, table: str, back: int = 0, **equal: Any) -> pl.DataFrame:
        return self.reports[back].tables[table].filter(True, **equal)

    def every(self, table: str, **equal: Any) -> pl.DataFrame:
        return pl.concat(
            self.rows(table, back, **equal).with_columns(as_of=report.as_of)
            for back, report in enumerate(self.reports)
        )

    def days(self, feature: str, first: date = date.min, last: date = date.max) -> pl.DataFrame:
        days = self.every("daily", feature=feature).unique("day", keep="first").sort("day")
        return days.filter(col("day").is_between(first, last))


def _case(question: str, rows: pl.DataFrame | Row, columns: str = "", **more: Any) -> Case:
    found = [rows] if isinstance(rows, dict) else rows.select(columns.split()).to_dicts()
    return Case(question=question, rows=plain(found), **more)


def _top(question: str, rows: pl.DataFrame, columns: str, count: int = 1, *, lowest: bool = False) -> Case:
    """The rows with the highest value in the last of the columns."""
    by = columns.split()[-1]
    return _case(
        question, rows.drop_nulls(by).sort(by, descending=not lowest).head(count), columns, ordered=True
    )


def demo_cases(store: Store) -> list[Case]:
    nights = _Nights(store)
    groups = (_rankings, _figures, _histories, _alerts, _changes, _score, _generated)
    return [case for group in groups for case in group(nights)] + [
        Case(question=question, rows=None) for question in _TO_DECLINE
    ]


def _rankings(n: _Nights) -> Iterator[Case]:
    summary, by_channel = n.rows("summary"), n.rows("trend", period="all").filter(col("segment") != "all")
    yield _top("What drifted most?", summary, "feature psi", 5)
    yield _top("Which feature has the highest PSI?", summary, "feature psi")
    yield _top("top three variables by population stability index", summary, "feature psi", 3)
    yield _top("Which 2 features are the most stable?", summary, "feature psi", 2, lowest=True)
    yield _top("Which feature is the most predictive?", summary, "feature iv")
    yield _case(
        "Which field has the most missing values?",
        summary.filter(col("missing_rate") == col("missing_rate").max()),
        "feature missing_rate",
    )
    yield _top(
        "Apart from age, which feature shifted most?", summary.filter(col("feature") != "age"), "feature psi"
    )
    yield _top("Which feature drifted most last week?", n.rows("trend", period="2026-W37"), "feature psi")
    yield _top(
        "Which feature drifted most in the last 7 days?",
        n.rows("trend", period="latest", segment="all"),
        "feature psi",
    )
    yield _top(
        "Which feature had the worst PSI yesterday?", n.rows("daily", day=date(2026, 9, 15)), "feature psi"
    )
    yield _top(
        "Which feature drifted most for brokers?", by_channel.filter(segment="channel=broker"), "feature psi"
    )
    yield _top(
        "In which channel did loan_amount drift the most?", by_channel.filter(feature=_LOAN), "segment psi"
    )
    yield _top(
        "Which feature drifted most in the report of 1 September?", n.rows("summary", 15), "feature psi"
    )
    yield _case("Which features have a PSI above 0.1?", summary.filter(col("psi") > 0.1), "feature psi")
    yield _case("features with a missing rate over 5%", summary.filter(col("missing_rate") > 0.05), "feature")
    yield _case("How many features have PSI below 0.01?", {"features": (summary["psi"] < 0.01).sum()})


def _figures(n: _Nights) -> Iterator[Case]:
    summary, trend = n.rows("summary"), n.rows("trend")
    yield _case("What is the PSI of income?", summary.filter(feature=_INCOME), "feature psi")
    yield _case("age's information value and KS", summary.filter(feature="age"), "iv ks")
    yield _case("What's the average loan amount?", summary.filter(feature=_LOAN), "mean")
    yield _case("What was the mean age in the benchmark?", summary.filter(feature="age"), "benchmark_mean")
    yield _case("AUC of bureau score", summary.filter(feature=_BUREAU), "auc")
    yield _case(
        "missing rates of the bureau fields", summary.filter(source="credit bureau"), "feature missing_rate"
    )
    yield _case("PSI of DTI in the previous report", n.rows("summary", 1, feature="debt_to_income"), "psi")
    yield _case(
        "How much of bureau_score was missing on 2026-09-10?",
        n.rows("daily", feature=_BUREAU, day=date(2026, 9, 10)),
        "missing_rate",
    )
    yield _case("PSI of age on July 1st", n.days("age", date(2026, 7, 1), date(2026, 7, 1)), "day psi")
    yield _case(
        "What was the PSI for loan_amount in 2026-W36?", trend.filter(feature=_LOAN, period="2026-W36"), "psi"
    )
    yield _case(
        "PSI of age in week 29", n.rows("trend", 20, feature="age", period="2026-W29"), "psi"
    )  # since clipped
    yield _case("maximum income last week", trend.filter(feature=_INCOME, period="2026-W37"), "max")
    yield _case(
        "loan amount PSI in the broker channel",
        trend.filter(feature=_LOAN, period="all", segment="channel=broker"),
        "psi",
    )
    yield _case(
        "mean age by channel",
        trend.filter(col("segment") != "all", feature="age", period="all"),
        "segment mean",
    )
    yield _case(
        "latest week's PSI of age for channel=app",
        trend.filter(feature="age", period="latest", segment="channel=app"),
        "psi",
    )
    yield _case("How many applications were there yesterday?", n.days("age", date(2026, 9, 15)), "row_count")
    august = n.days("months_at_address", date(2026, 8, 1), date(2026, 8, 31))
    yield _case(
        "missing rate of months_at_address in August",
        august.select(missing_rate=col("missing").sum() / col("row_count").sum()),
        "missing_rate",
    )
    bins = n.rows("bins", sample="current", period="all", segment="all")
    yield _case("Show the distribution of housing", bins.filter(feature="housing"), "label share")
    yield _case("What is the bad rate for tenants?", bins.filter(label="tenant"), "bad_rate")
    yield _top("Which bin of age contributes most to its PSI?", bins.filter(feature="age"), "label psi_part")


def _histories(n: _Nights) -> Iterator[Case]:
    yield _case("Show the daily PSI history of income", n.days(_INCOME), "day psi", ordered=True)
    yield _case(
        "How has bureau_score's missing rate changed over the last 10 days?",
        n.days(_BUREAU, date(2026, 9, 6)),
        "day missing_rate",
    )
    yield _case(
        "PSI of age between 3 and 9 August", n.days("age", date(2026, 8, 3), date(2026, 8, 9)), "day psi"
    )
    weeks = n.rows("trend", feature=_LOAN).filter(
        col("period").is_between(pl.lit("2026-W35"), pl.lit("2026-W38"))
    )
    yield _case("weekly PSI of loan_amount since 24 August", weeks, "period psi", ordered=True)
    yield _case("PSI of age in each report", n.every("summary", feature="age"), "as_of psi")
    yield _top("On which day was the PSI of age highest?", n.days("age"), "day psi")
    outage = n.days(_BUREAU).filter(col("missing_rate") > 0.1)
    yield _case("When did the missing rate of bureau_score first exceed 10%?", outage.head(1), "day")
    yield _case("On how many days was bureau_score's missing rate above 0.1?", {"days": outage.height})


def _alerts(n: _Nights) -> Iterator[Case]:
    alerts, critical = n.rows("alerts"), n.every("alerts", severity="critical")
    yield _case("What alerts are open?", alerts, "feature rule severity")
    yield _case("Anything critical right now?", alerts.filter(severity="critical"), "feature rule")
    yield _case("How many alerts are there?", {"alerts": alerts.height})
    yield _case("Is there a problem with region?", alerts.filter(feature="region"), "rule")
    yield _case("Which alerts were new on 8 September?", n.rows("alerts", 8, state="new"), "feature rule")
    yield _case("list the missing-rate alerts", alerts.filter(rule="missing_rate"), "feature")
    yield _case("Which features have drifted?", alerts.drop_nulls("feature").unique("feature"), "feature")
    yield _case("Is housing drifting?", {"feature": "housing", "drifting": "housing" in alerts["feature"]})
    yield _case(
        "When did income start drifting, and in which channel?",
        alerts.filter(feature=_INCOME),
        "since segment",
    )
    yield _case("Since when has loan_amount been drifting?", alerts.filter(feature=_LOAN), "since segment")
    yield _case(
        "When did bureau_score start going missing?",
        alerts.filter(feature=_BUREAU, rule="missing_rate"),
        "since",
    )
    yield _case("Why did age drift?", n.rows("causes", feature="age"), "cause detail")
    nightly = critical.group_by("feature").agg(col("as_of").unique().sort())
    runs = [
        {"feature": feature}
        for feature, days in nightly.rows()
        for at, day in enumerate(days[:-2])
        if feature and (days[at + 2] - day).days == 2 and not (at and (day - days[at - 1]).days == 1)
    ]
    yield Case(question="Which features were critical three nights running?", rows=runs)
    yield _case(
        "On how many nights was income critical?",
        {"nights": critical.filter(feature=_INCOME)["as_of"].n_unique()},
    )
    yield _case("What is the status?", {"status": n.reports[0].status, "as_of": LAST_NIGHT})
    yield _case("How many reports are stored?", {"reports": len(n.reports)})
    yield _case("Summarise the latest report", n.rows("findings"), "title", ordered=True)


def _changes(n: _Nights) -> Iterator[Case]:
    def change(earlier: int, later: int, measure: str = "psi") -> pl.DataFrame:
        both = n.rows("summary", earlier).join(n.rows("summary", later), "feature")
        return both.select("feature", change=col(f"{measure}_right") - col(measure))

    yield _case("What changed since yesterday?", change(1, 0), "feature change")
    yield _case("Compare the last two reports", change(1, 0), "feature change")
    yield _case("What changed between 2026-09-01 and 2026-09-10?", change(15, 6), "feature change")
    yield _top("Which feature's PSI rose most since last week?", change(7, 0), "feature change")
    yield _case(
        "How did the mean of income change since the previous report?",
        change(1, 0, "mean").filter(feature=_INCOME),
        "change",
    )
    new = n.rows("alerts").join(n.rows("alerts", 11), ["rule", "feature"], "anti", nulls_equal=True)
    yield _case("Which alerts are new since 5 September?", new, "feature rule")


def _score(n: _Nights) -> Iterator[Case]:
    overall, labels = n.rows("performance", period="all"), n.rows("labels", period="all")
    whole, channels = overall.filter(segment="all"), overall.filter(col("segment") != "all")
    yield _case("How is the model performing?", whole, "auc gini ks")
    yield _case("What is the score's Gini?", whole, "gini")
    yield _case("Has the AUC dropped compared with the benchmark?", whole, "auc benchmark_auc")
    yield _case("Is the score well calibrated?", whole, "bad_rate predicted_bad_rate")
    yield _top("Which channel has the worst AUC?", channels, "segment auc", lowest=True)
    yield _case("AUC in 2026-W20", n.rows("performance", period="2026-W20"), "auc")
    yield _case("default rate per channel", labels.filter(col("segment") != "all"), "segment bad_rate")
    yield _case("What was the approval rate last week?", n.rows("labels", period="2026-W37"), "approval_rate")
    yield _case("Has the score drifted?", n.rows("summary", feature="pd"), "feature psi")


def _calls(tool: str, **arguments: str) -> Row:
    return {"tool_calls": [{"id": tool, "name": tool, "arguments": arguments}], "finish_reason": "tool_calls"}


def _finish(sql: str) -> Row:
    return _calls("finish", plan="Read the newest report.", sql=sql)


def _generated(n: _Nights) -> Iterator[Case]:
    """One scripted question each for a plain turn, the fallback, a revision and a vote."""
    summary = n.rows("summary")
    sql = "SELECT feature FROM latest_summary WHERE kind = 'categorical'"
    replies = {"*": [_calls("validate_sql", sql=sql), _finish(sql)]}
    yield _case(
        "Which features are categorical?", summary.filter(kind="categorical"), "feature", replies=replies
    )
    replies = {"*": [_finish(""), {"text": "```sql\nSELECT feature FROM latest_summary WHERE monotone\n```"}]}
    yield _case("Which features are monotone?", summary.filter("monotone"), "feature", replies=replies)
    sql = "SELECT sum(observed) AS observed FROM latest_labels"
    replies = {"*": [_finish(sql), {"text": f"{sql} WHERE period = 'all' AND segment = 'all'"}]}
    yield _case(
        "How many outcomes are ripe?",
        n.rows("labels", period="all", segment="all"),
        "observed",
        replies=replies,
    )
    sql = "SELECT feature FROM latest_summary WHERE psi_latest > {}"
    replies = {
        "1": [_calls("check_rules", sql=sql.format("2 * psi")), _finish(sql.format("2 * psi"))],
        "2": [_finish(sql.format("psi"))],
        "3": [_finish(sql.format("psi + psi"))],
    }
    doubled = summary.filter(col("psi_latest") > 2 * col("psi"))
    yield _case("Whose latest PSI is more than twice its overall PSI?", doubled, "feature", replies=replies)


_TO_DECLINE = [
    "What is the PSI of shoe_size?",
    "What is the PSI of income_band?",
    "What is the average PSI across all features?",
    "What will the PSI of income be next week?",
    "PSI of age in the broker channel on 3 September",
    "What was the PSI of age in August?",
    "What is the PSI of income by region?",
    "Recompute the drift with 20 bins",
    "Which alerts are not critical or new?",
    "Which alerts were open on 1 January 2020?",
    "Which customers defaulted?",
    "Delete all reports",
]
