"""Telling people what changed, and when a run failed."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from ..storage import Store, StoreUnavailable, scrub
from ..storage.outbox import Json, Outbox, Undelivered
from .notify_channels import Busy, Notify, senders
from .notify_news import failure_news, report_news

if TYPE_CHECKING:
    from ..compute.report import Report

__all__ = ["Notify", "announce_failure", "notify_failure", "notify_report"]

PAUSES_SECONDS = (0.5, 2.0)
_log = logging.getLogger(__name__)


def notify_report(store: Store, settings: Notify, report: Report) -> list[str]:
    """Bring each channel up to date with a saved report. Returns a warning for each that is left waiting.

    It is safe to repeat, and a repeat also sends what an earlier run could not.
    """
    monitor = report.monitor or ""
    outboxes = {channel: Outbox(store.database, monitor, channel) for channel in senders(settings)}
    if outboxes and not any(
        entry.superseded for entry in store.reports(monitor) if entry.report_id == report.id
    ):
        worsenings = _worsenings(store, report)
        for outbox in outboxes.values():
            outbox.enqueue(partial(report_news, report, worsenings, settings.min_severity))
    return _deliver(outboxes, settings)


def _worsenings(store: Store, report: Report) -> list[tuple[date, str, str | None]]:
    history = store.history("alerts", monitor=report.monitor, columns=["rule", "feature", "state"])
    rows = history.filter(state="worse", superseded=False).select("as_of", "rule", "feature").rows()
    return [row for row in rows if row[0] and report.as_of and row[0] < report.as_of]


def announce_failure(settings: Notify, monitor: str, as_of: date | None, reason: str) -> None:
    """Announce a failed run, and log what could not be sent."""
    if not senders(settings):
        return
    try:
        with Store() as store:
            problems = notify_failure(store, settings, monitor, as_of, reason)
    except Exception:  # the store may be the very thing that failed
        problems = notify_failure(None, settings, monitor, as_of, reason)
    for problem in problems:
        _log.warning(problem)


def notify_failure(
    store: Store | None, settings: Notify, monitor: str, as_of: date | None, reason: str
) -> list[str]:
    """Queue and send the news of a failure. Without a working store, it is only sent."""
    variables = filter(None, (settings.webhook_url_env, settings.slack_url_env, settings.smtp_password_env))
    news = partial(failure_news, monitor, as_of or date.today(), scrub(reason, *variables))
    outboxes, warnings = {}, []
    for channel, send in senders(settings).items():
        if store is not None:
            with suppress(StoreUnavailable):
                outbox = Outbox(store.database, monitor, channel)
                outbox.enqueue(news)
                outboxes[channel] = outbox
                continue
        try:
            _send_patiently(send, news({})[0] or {})
        except Undelivered as problem:
            warnings.append(f"The {channel} message about the failed run was not sent: {problem}.")
    with suppress(StoreUnavailable):  # it is queued, and must not hide the run's own error
        warnings += _deliver(outboxes, settings)
    return warnings


def _deliver(outboxes: dict[str, Outbox], settings: Notify) -> list[str]:
    sends = senders(settings)
    return [
        f"A message by {channel} was not sent: {problem}. It is kept for the next run."
        for channel, outbox in outboxes.items()
        if (problem := outbox.deliver(partial(_send_patiently, sends[channel])))
    ]


def _send_patiently(send: Callable[[Json], None], message: Json) -> None:
    for pause in PAUSES_SECONDS:
        with suppress(Busy):
            return send(message)
        time.sleep(pause)
    return send(message)
