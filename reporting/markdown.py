"""A report as Markdown, short enough for a ticket."""

import re
from collections.abc import Sequence

from ..compute.legible import format_value, visible
from ..compute.overview import feature_rows, figures, narration_note, title, verdict
from ..compute.report import Report
from .audit import windows

_FINDINGS, _ALERTS, _FEATURES = 30, 50, 15
# Markup, and what a tracker would turn into a link, a mention or a formula. `_` is inert inside a word.
_MARKUP = re.compile(r"[\\`*\[\]<>#|~&@$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def markdown(report: Report) -> str:
    said = verdict(report)
    blocks = [
        f"# {_plain(title(report))}: {said.headline}",
        said.detail,
        "\n".join(f"- {each.name}: **{each.value}** ({each.note})" for each in figures(report)),
        *_findings(report),
        *_alerts(report),
        "## Features",
        _table(feature_rows(report, _FEATURES)),
        _rest(report, "summary", _FEATURES),
        " · ".join([f"Driftline report `{report.id or 'unsaved'}`", *windows(report)]),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _findings(report: Report) -> list[str]:
    blocks = []
    for row in report.table("findings").head(_FINDINGS).iter_rows(named=True):
        blocks += [f"### {row['severity'].capitalize()}: {_plain(row['title'])}", _plain(row["text"])]
        if row["author"] != "rules":
            blocks.append(f"*Model-written ({_plain(row['author'])}); its figures were checked.*")
    blocks += [f"*{_plain(note)}*"] if (note := narration_note(report)) else []
    return ["## Findings", *blocks, _rest(report, "findings", _FINDINGS)] if blocks else []


def _alerts(report: Report) -> list[str]:
    columns = ("severity", "feature", "rule", "since", "state", "message")
    rows = [
        list(map(format_value, row)) for row in report.table("alerts").head(_ALERTS).select(columns).rows()
    ]
    heading = [name.capitalize() for name in columns]
    return ["## Alerts", _table([heading, *rows]), _rest(report, "alerts", _ALERTS)] if rows else []


def _rest(report: Report, table: str, shown: int) -> str:
    left = report.table(table).height - shown
    return f"…and {left:,} more in the table `{table}`." if left > 0 else ""


def _table(rows: Sequence[Sequence[str]]) -> str:
    heading, *body = (f"| {' | '.join(map(_plain, row))} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *body])


def _plain(text: str) -> str:
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", " ".join(visible(text).split())))
