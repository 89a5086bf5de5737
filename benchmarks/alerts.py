"""How often healthy nights alert, and how well planted faults are found, dated and explained."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import polars as pl
from lenders import FAULTS, Lender, night, outcome

SIZES = {"small": 150, "medium": 1_000, "large": 10_000}


def healthy(lender: Lender, seed: int) -> dict:
    alerts = night(lender, seed)[0].tables["alerts"]
    return vars(lender) | {"alerted": alerts.height > 0, "messages": alerts["message"].to_list()}


def faulty(lender: Lender, seed: int, name: str) -> dict:
    return vars(lender) | {"fault": name} | outcome(lender, seed, FAULTS[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=100, help="healthy nights for each lender")
    parser.add_argument("--rounds", type=int, default=4, help="nights for each lender and fault")
    parser.add_argument("--rows", type=int, nargs="+", default=list(SIZES.values()), help="rows a day")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    lenders = [Lender(rows, wobble) for rows in options.rows for wobble in (False, True)]
    calm = [(lender, options.seed + at) for lender in lenders for at in range(options.nights)]
    planted = [
        (lender, options.seed + 1000 * at + turn, name)
        for lender in lenders
        for at, name in enumerate(FAULTS, 1)
        for turn in range(options.rounds)
    ]
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        nights = pl.DataFrame(list(pool.map(healthy, *zip(*calm, strict=True))), infer_schema_length=None)
        faults = pl.DataFrame(list(pool.map(faulty, *zip(*planted, strict=True))), infer_schema_length=None)
    scores = pl.len().alias("nights"), pl.col("found", "dated", "explained").cast(pl.Float64).mean().round(3)
    with pl.Config(tbl_rows=-1, tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True):
        print(nights.group_by("rows_a_day", "wobble", maintain_order=True).agg(pl.len(), pl.sum("alerted")))
        print(*(message for messages in nights["messages"] for message in messages), sep="\n")
        print(faults.group_by("fault", maintain_order=True).agg(*scores))
        print(faults.group_by("rows_a_day", "wobble", maintain_order=True).agg(*scores))
        print(faults.select(*scores))


if __name__ == "__main__":
    main()
