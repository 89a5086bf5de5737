"""A finding's evidence as links, and the rows that they lead to."""

import re
from dataclasses import dataclass
from typing import Any

from ..compute.report import Report
from ..compute.tables import TABLES

_REFERENCE = re.compile(r"(\w+)\[(\d+)\](?:\.(\w+))?")
_NAMED_BY = ("feature", "rule", "cause", "sample", "period", "segment", "day", "label")


@dataclass(frozen=True)
class Link:
    anchor: str
    text: str


class Citations:
    def __init__(self, report: Report) -> None:
        self.report = report
        # By table and row, the cells that a finding points at. Alerts and causes have their own section.
        self.cited: dict[str, dict[int, set[str]]] = {}
        self.links = [self._links(evidence or "") for evidence in report.table("findings")["evidence"]]

    def _links(self, evidence: str) -> list[Link]:
        links = {}
        for table, digits, column in _REFERENCE.findall(evidence):
            index = int(digits)
            if table not in TABLES or index >= self.report.table(table).height:
                continue
            if table not in ("alerts", "causes"):
                self.cited.setdefault(table, {}).setdefault(index, set()).add(column)
            row = self.report.tables[table].row(index, named=True)
            links[table, index] = Link(f"{table}-{index}", _name(table, row))
        return list(links.values())


def _name(table: str, row: dict[str, Any]) -> str:
    if table in ("alerts", "causes"):
        what = f"why ({row['cause']})" if table == "causes" else row["rule"]
        return ": ".join(filter(None, [row["feature"], what.replace("_", " ")]))
    where = [str(row[name]) for name in _NAMED_BY if row.get(name) not in (None, "all")]
    return f"{table}: {', '.join(where) or 'whole window'}"
