"""What an auditor needs to repeat a run, as headed lists of names and values."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ..compute.report import Report

_APART = {"snapshots": "Snapshots", "left_out": "Columns left out", "parameters": "Parameters"}
# Cache entries mean nothing outside the run, and ended alerts are told in the findings.
_UNLISTED = {*_APART, "cache_entries", "cleared", "rebaselined"}


def audit(report: Report) -> dict[str, list[tuple[str, str]]]:
    run = {"report_id": report.id, "monitor": report.monitor, "as_of": report.as_of, "status": report.status}
    run |= {key: value for key, value in report.metadata.items() if key not in _UNLISTED}
    groups = {"Run": run} | {heading: report.metadata.get(key) or {} for key, heading in _APART.items()}
    return {heading: pairs for heading, group in groups.items() if (pairs := list(_flattened(group)))}


def windows(report: Report) -> list[str]:
    """The dates that the report covers."""
    names = {"window": "Current", "benchmark_window": "Benchmark", "outcome_window": "Outcomes"}
    return [
        f"{name} {window['start']} to {window['end']}"
        for key, name in names.items()
        if (window := report.metadata.get(key)) and window["start"] and window["end"]
    ]


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value not in (None, [], ""):
            is_json = isinstance(value, list | bool)
            yield prefix + key, json.dumps(value, ensure_ascii=False) if is_json else str(value)
