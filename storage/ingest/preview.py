"""A look at a source before there are any settings for it."""

from ...compute.errors import InputError
from ...compute.settings import Columns, Window
from ..sources import Source
from .choice import spread_rows
from .intake import Intake
from .ledger import Ledger
from .survey import settle_formats, survey


class Preview:
    def __init__(self, source: Source) -> None:
        self._intake = Intake(source, [Window()], Columns.parse({}), Ledger(None))
        rows = spread_rows(self._intake, self._intake.columns)
        if rows is None:
            raise InputError(f"{source.place} has no rows.")
        self.rows = rows  # evenly spread

    def date_format(self, column: str, declared: str | None) -> str | None:
        """As a run would settle it, from every row. Raises `InputError` where a run would."""
        roles = Columns.parse({"time": column, "date_format": declared})
        return settle_formats([survey(reader, roles) for reader in self._intake.needed], roles)[column]
