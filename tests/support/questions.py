"""Small stores for tests of questions, whose every cell the test can work out by hand."""

from datetime import date, timedelta

from driftline.agent import RiskAgent, Session, ToolSpec
from driftline.agent.questions.queries import Queries
from driftline.agent.questions.sandbox import Limits
from driftline.agent.questions.scope import Scope
from driftline.agent.registry import Arguments
from driftline.compute.report import Report, table_from_rows

from .stored import alert, day

PSI = {"income": 0.4, "age": 0.2, "region": 0.01}
SEGMENTS = ["channel=web", "channel=branch"]


def night(number, *alerts, monitor="loans", psi=PSI, mark=0.0):
    """The report of a night in August 2026. It holds the three days before, each with PSI `number / 100`."""
    days = [day(number) - timedelta(back) for back in (3, 2, 1)]
    slices = [("all", "all", 300), ("latest", "all", 100), ("2026-08", "all", 300)]
    slices += [(period, segment, 150) for segment in SEGMENTS for period in ("all", "latest")]
    where = [{"period": p, "segment": s, "row_count": rows, "status": "ok"} for p, s, rows in slices]
    counted = {"row_count": 100, "missing": 10, "missing_rate": 0.1, "status": "ok"}
    rows = {
        "summary": [{"feature": name, "psi": value + mark, "status": "ok"} for name, value in psi.items()],
        "trend": [each | {"feature": name, "psi": value} for name, value in psi.items() for each in where],
        "daily": [
            counted | {"feature": name, "day": each, "psi": number / 100} for name in psi for each in days
        ],
        "labels": [each | {"observed": each["row_count"]} for each in where],
        "alerts": alerts,
    }
    metadata = {"window": {"start": str(days[0]), "end": str(days[-1])}}
    tables = {name: table_from_rows(name, table) for name, table in rows.items()}
    return Report(tables, metadata, monitor=monitor, as_of=date(2026, 8, number))


def fill(store):
    """Nights 10 to 14. Income is critical from the 11th, and age on all but the 12th."""
    for number in range(10, 15):
        critical = [name for name, is_on in (("income", number > 10), ("age", number != 12)) if is_on]
        store.save(night(number, *(alert(name, "critical") for name in critical)))
    return store


def run_sql(store, *queries, **limits):
    """Each query's rows, by the path that every query takes. A refusal raises."""
    found = []

    def handler(_, context):
        runner = Queries(Scope(store), context, Limits(**limits))
        found.extend(runner.run(sql) for sql in queries)

    agent = RiskAgent(toolset=[ToolSpec("sql", "", Arguments, handler)])
    result = agent.execute_tool("sql", {}, session=Session(store))
    if not result.success:
        raise ValueError(result.error_message)
    return found
