"""What valid SQL can still get wrong about drift reports. Each problem says how to mend it."""

import re
from collections.abc import Iterator
from typing import Any

from sqlglot import exp
from sqlglot.optimizer.scope import Scope as SqlScope

from ...compute.errors import suggest
from .guard import admit, conjuncts, reads
from .relations import RATES, RELATIONS
from .scope import Scope

_FRACTIONS = RATES | {"auc", "ks", "p_value", "js_distance", "auc_low", "auc_high", "benchmark_auc"}
_NOT_ADDITIVE = _FRACTIONS | {
    "psi",
    "psi_latest",
    "iv",
    "gini",
    "mean",
    "std",
    "woe",
    "lift",
    "estimated_auc",
}
_OVER_BINS = {"share", "psi_part"}  # these do add up, within one slice
_COUNTS = {"row_count", "missing", "observed", "bad", "eligible", "applications", "approved"}
_RANGES = {
    **dict.fromkeys(_FRACTIONS, (0.0, 1.0)),
    **dict.fromkeys([*_COUNTS, "psi", "psi_latest", "iv", "std"], (0.0, float("inf"))),
    "gini": (-1.0, 1.0),
}
_VALUES = {
    "severity": "info|warning|critical",
    "state": "new|worse|ongoing|acknowledged",
    "sample": "benchmark|current",
    "period": r"all|latest|\d{4}-(\d\d|W\d\d|Q[1-4]|\d\d-\d\d)",
}


def check(sql: str, rows: list[dict[str, Any]], scope: Scope) -> list[str]:
    query = admit(sql)
    problems = [*_averages(query), *_names(query, scope), *_ranges(rows)]
    for place, table in reads(query):
        problems += _mixing(query, place, table)
    return list(dict.fromkeys(problems))


def _origins(node: exp.Expr, query: exp.Query) -> set[str]:
    """The columns that a value is made of, through any aliases. A condition is no part of the value."""
    names: set[str] = set()
    waiting = [node]
    while waiting:
        for part in waiting.pop().walk(prune=lambda each: isinstance(each, exp.Predicate)):
            if isinstance(part, exp.Column) and (name := part.name.lower()) not in names:
                names.add(name)
                waiting += [alias.this for alias in query.find_all(exp.Alias) if alias.alias.lower() == name]
    return names


def _totals(node: exp.Expr) -> list[exp.Expr]:
    named = [each for each in node.find_all(exp.Anonymous) if each.name.lower() == "mean"]
    return [*node.find_all(exp.Sum, exp.Avg, exp.Median), *named]


def _averages(query: exp.Query) -> Iterator[str]:
    for total in _totals(query):
        for name in sorted(_origins(total, query) & _NOT_ADDITIVE):
            if not (name in _OVER_BINS and isinstance(total, exp.Sum)):
                yield (
                    f"{name} cannot be averaged or summed across slices: read the row whose period and "
                    "segment are 'all', or divide sums of counts."
                )


def _mixing(query: exp.Query, place: SqlScope, table: exp.Table) -> Iterator[str]:
    name, select = table.name.lower(), place.expression
    relation = RELATIONS[name]
    # A subquery's rows may be narrowed by the query around it, so conditions count wherever they are.
    tested = {
        column.name.lower()
        for clause in query.find_all(exp.Where, exp.Join, exp.Case, exp.If, exp.Qualify)
        for column in clause.find_all(exp.Identifier)
    }
    if relation.keep == "every" and not tested & {"superseded", "recency", "report_id"}:
        better = "NOT superseded" if name == "reports" else f"recency IS NOT NULL, or read latest_{name}"
        yield f"{name} also holds superseded reports: add {better}."
    shown = {column.name.lower() for each in select.expressions for column in each.find_all(exp.Column)}
    both_samples = "sample" in relation.own and relation.keep in ("every", "newest")
    if both_samples and "sample" not in tested | shown and not select.is_star:
        yield f"{name} holds benchmark and current rows: filter or group by sample."
    summed = {column for total in _totals(query) for column in _origins(total, query)} & relation.own.keys()
    if not summed & (_COUNTS | _OVER_BINS):
        return
    apart = _kept_apart(query, select)
    if relation.keep in ("every", "newest"):
        for column in ("segment", "period"):
            if column in relation.own and column not in apart:
                yield f"{column} 'all' holds the others, so the sum counts twice: fix or group by {column}."
        if both_samples and "sample" not in apart:
            yield "The sum mixes benchmark and current rows: fix or group by sample."
    if relation.keep == "every" and not apart & {"report_id", "as_of", "recency"}:
        yield "Nightly windows overlap, so the sum counts days many times: use one report or a history view."
    if "feature" in relation.own and "feature" not in apart and summed & (_COUNTS - {"missing"}):
        yield "Every feature counts the same rows: fix or group by feature."


def _kept_apart(query: exp.Query, select: exp.Expr) -> set[str]:
    """The columns whose overlapping values no sum of this SELECT's rows can bring together."""
    apart = set()
    for group in query.find_all(exp.Group):
        outputs = group.parent.selects if isinstance(group.parent, exp.Select) else []
        keys = [each for each in outputs if not each.find(exp.AggFunc)] if group.args.get("all") else []
        keys += [outputs[int(each.name) - 1] if each.is_int else each for each in group.expressions]
        apart |= {name for key in keys for name in _origins(key, query)}
    for window in query.find_all(exp.Window):
        apart |= {key.name.lower() for key in window.args.get("partition_by") or []}
    within = [each for total in query.find_all(exp.Filter, exp.If) for each in total.find_all(exp.EQ)]
    for condition in [*conjuncts(select), *conjuncts(query), *within]:
        negated = isinstance(condition, exp.Not | exp.NEQ) or bool(condition.args.get("negate"))
        test = condition.this if isinstance(condition, exp.Not) else condition
        if not isinstance(test.this, exp.Column):
            continue
        name, values = test.this.name.lower(), {each.name for each in test.find_all(exp.Literal)}
        totals = {"segment": {"all"}, "period": {"all", "latest"}}.get(name)
        without_totals = totals and values and (totals <= values if negated else not totals & values)
        if without_totals or (isinstance(test, exp.EQ) and not negated):
            apart.add(name)
    return apart


def _names(query: exp.Query, scope: Scope) -> Iterator[str]:
    known = {
        "feature": [name for monitor in scope.monitors for name in monitor.features],
        "segment": ["all", *(name for monitor in scope.monitors for name in monitor.segments)],
        "monitor": [monitor.name or "" for monitor in scope.monitors],
        "report_id": [],
    }
    for test in query.find_all(exp.EQ, exp.NEQ, exp.In):
        sides = list(test.iter_expressions())
        name = next((side.name.lower() for side in sides if isinstance(side, exp.Column)), "")
        for value in (side.name for side in sides if side.is_string):
            if name in _VALUES and not re.fullmatch(_VALUES[name], value):
                yield f"No {name} is {value!r}. Its values match {_VALUES[name]}."
            elif name in known and value not in known[name] and not scope.holds(name, value):
                yield f"There is no {name} {value!r}.{suggest(value, known[name])}"


def _ranges(rows: list[dict[str, Any]]) -> Iterator[str]:
    for row in rows:
        for name in sorted(row.keys() & _RANGES.keys()):
            low, high = _RANGES[name]
            if isinstance(row[name], int | float) and not low - 1e-9 <= row[name] <= high + 1e-9:
                yield f"{name} must lie between {low:g} and {high:g}. Rates are fractions."
