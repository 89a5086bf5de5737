"""Messages that wait to be sent, and what each channel of a monitor has been told."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from .database import Database
from .schema import channels, now, outbox

Json = dict[str, Any]


class Undelivered(Exception):
    """A message did not arrive. The text is stored and shown, so it holds no secret."""


class Rejected(Undelivered):
    """The endpoint works but will not take this message, which therefore must not hold up later ones."""


class Outbox:
    """One channel's queue. A message stays until it is delivered, and messages go in order."""

    def __init__(self, database: Database, monitor: str, channel: str) -> None:
        self._database = database
        self._key = {"monitor": monitor, "channel": channel}
        self._subject = f"{channel} of {monitor}"

    def enqueue(self, compose: Callable[[Json], tuple[Json | None, Json]]) -> None:
        """Queue what `compose(told)` returns: a message or None, and what the channel knows after it.

        Both are written in one transaction, so nothing counts as told unless it is sent or will be.
        """
        with self._database.writing(self._subject) as connection:
            message, told = compose(
                connection.scalar(sa.select(channels.c.told).filter_by(**self._key)) or {}
            )
            connection.execute(channels.delete().filter_by(**self._key))
            connection.execute(channels.insert(), self._key | {"told": told})
            if message is not None:
                row = {
                    "report_id": message["report_id"],
                    "message": message,
                    "created_at": now(),
                    "attempts": 0,
                }
                connection.execute(outbox.insert(), self._key | row)

    def deliver(self, send: Callable[[Json], None]) -> Undelivered | None:
        """Send what waits, oldest first, and return the problem if something is left."""
        waiting = outbox.select().filter_by(**self._key, delivered_at=None).order_by(outbox.c.number).limit(1)
        problem: Undelivered | None = None
        last = 0
        while problem is None or isinstance(problem, Rejected):
            # The lock is held while sending, so that two runs cannot both send one message.
            with self._database.writing(self._subject) as connection:
                row = connection.execute(waiting.where(outbox.c.number > last)).first()
                if row is None:
                    break
                last = row.number
                attempt = outbox.update().filter_by(number=last).values(attempts=row.attempts + 1)
                try:
                    send(row.message)
                except Undelivered as error:
                    problem = error
                    connection.execute(attempt.values(last_error=str(error)))
                else:
                    connection.execute(attempt.values(last_error=None, delivered_at=now()))
        return problem
