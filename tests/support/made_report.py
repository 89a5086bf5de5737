"""A report written by hand, so that tests of its readers know each cell."""

import random
from datetime import date, timedelta

from driftline.compute.report import Report, table_from_rows
from driftline.compute.tables import TABLES

FEATURES = ["income", "age", "bureau_score", "dti_12m", "income_verified", "utilisation", "term", "region"]
SEGMENTS = ["channel=web", "channel=branch", "channel=broker"]


def made_report(seed=0, features=FEATURES, drifted=2):
    """The first `drifted` features have a critical PSI alert, and the next one a warning for missing values.

    `trend` has five rows for each feature: 2026-07, 2026-08, and the three segments.
    """
    draw = random.Random(seed)
    rows = {name: [] for name in TABLES}
    for position, feature in enumerate(features):
        psi = (
            0.3 + 0.7 * (position % 2) + draw.uniform(0, 0.5) if position < drifted else draw.uniform(0, 0.02)
        )
        usual = draw.uniform(0.011, 0.04)
        missing = usual + (draw.uniform(0.04, 0.07) if position == drifted else 0)
        rows["summary"].append(
            {
                "feature": feature,
                "kind": "numeric",
                "status": "ok",
                "row_count": draw.randrange(11_000, 90_000),
                "psi": psi,
                "missing_rate": missing,
                "benchmark_missing_rate": usual,
                "mean": draw.uniform(200, 90_000),
                "points_shift": -draw.uniform(3, 9),
                "source": "bureau" if position % 2 else "form",
            }
        )
        slices = [("2026-07", "all"), ("2026-08", "all"), *(("all", segment) for segment in SEGMENTS)]
        for step, (period, segment) in enumerate(slices):
            slice_psi = 0.11 + 0.3 * step + draw.uniform(0, 0.2)
            rows["trend"].append({"feature": feature, "period": period, "segment": segment, "psi": slice_psi})
        alert = {
            "feature": feature,
            "period": "all",
            "segment": "all",
            "state": "new",
            "since": date(2026, 6 + position % 3, 1) + timedelta(draw.randrange(28)),
            "p_value": draw.uniform(1e-9, 9e-9),
        }
        if position < drifted:
            message = f"{feature} drifted: PSI {psi:.2f} since {alert['since']}."
            own = {"rule": "psi", "severity": "critical", "value": psi, "threshold": 0.25}
        else:
            message = f"{feature} is missing in {missing:.1%} of rows, against {usual:.1%} in the benchmark."
            own = {"rule": "missing_rate", "severity": "warning", "value": missing, "benchmark_value": usual}
        if position <= drifted:
            rows["alerts"].append(alert | own | {"message": message})
            finding = {"title": f"{feature} changed", "text": message, "evidence": f"alerts[{position}]"}
            rows["findings"].append(finding | {"severity": own["severity"], "author": "rules"})
    tables = {name: table_from_rows(name, table) for name, table in rows.items()}
    return Report(tables, monitor="loans", as_of=date(2026, 9, 1))
