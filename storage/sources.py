"""Where a sample's rows come from: the `[current]` and `[benchmark]` sections of a monitor file."""

import io
import re
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ..compute.settings import Names, Section, Window


class Location(Section):
    """Files or a database table, and how to read them."""

    source: str | None = Field(None, min_length=1)
    url_env: str | None = None
    query: str | None = None
    table: str | None = None
    encoding: str = "utf-8"
    sheet: str | int | None = None
    decimal: Literal[".", ","] | None = None

    @field_validator("source", "url_env")
    @classmethod
    def _no_address(cls, given: str | None) -> str | None:
        scheme, is_url, rest = (given or "").partition("://")
        if is_url and (scheme != "s3" or "@" in rest.partition("/")[0]):
            raise ValueError(
                "a source is a path or an s3:// URL, with no password in it. For a database, put its URL in "
                "an environment variable and give that variable's name as url_env"
            )
        return given

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding such as 'cp1252' or 'utf-16'") from None
        return encoding

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.source is None) == (self.url_env is None):
            raise ValueError("give either source, or url_env with a query or table")
        if bool(self.query) + bool(self.table) != bool(self.url_env):
            raise ValueError("url_env goes with one of query and table")
        return self

    def resolved(self, folder: Path) -> Self:
        """With its paths made absolute."""
        if self.source is None or "://" in self.source:
            return self
        # A file typed on Windows may be run elsewhere.
        path = self.source if (folder / self.source).exists() else self.source.replace("\\", "/")
        return self.model_copy(update={"source": str((folder / Path(path).expanduser()).absolute())})

    @property
    def place(self) -> str:
        """What to call it in a message."""
        return self.source or f"{'table ' + self.table if self.table else 'the query'} at ${self.url_env}"

    @property
    def reading(self) -> dict[str, Any]:
        """The settings that decide which cells are read, as opposed to which rows are kept."""
        return self.model_dump(include=set(Location.model_fields))


class Labels(Location):
    """Outcomes that arrive in another table."""

    on: Names = Field(min_length=1)


class Source(Location):
    """A location, and which of its rows make the sample."""

    start: date | None = None
    end: date | None = None
    last_days: int | None = Field(None, gt=0, le=36_500, strict=True)
    offset_days: int = Field(0, ge=0, le=36_500, strict=True)
    not_before: date | None = None
    where: str | None = None
    allow_overlap: bool = False
    labels: Labels | None = None

    @field_validator("start", "end", "not_before", mode="before")
    @classmethod
    def _whole_day(cls, given: object) -> object:
        # Pydantic would take a number for seconds since 1970.
        if given is not None and not re.fullmatch(r"\d{4}-\d\d-\d\d([ T]00:00:00)?", str(given)):
            raise ValueError("write a day like 2026-08-31, with no time")
        return given

    @model_validator(mode="after")
    def _one_window(self) -> Self:
        if self.last_days and (self.start or self.end):
            raise ValueError("give last_days, or start and end, not both")
        if self.offset_days and not self.last_days:
            raise ValueError("offset_days needs last_days as well")
        if self.start and self.end and self.start > self.end:
            raise ValueError("start is after end")
        return self

    def resolved(self, folder: Path) -> Self:
        return (
            super()
            .resolved(folder)
            .model_copy(update={"labels": self.labels and self.labels.resolved(folder)})
        )

    def window(self, as_of: date) -> Window:
        """The days that a run on `as_of` covers."""
        start, end = self.start, self.end
        if self.last_days:
            end = as_of - timedelta(self.offset_days + 1)
            start = end - timedelta(self.last_days - 1)
        if self.not_before:
            start = max(start or self.not_before, self.not_before)
        return Window(start=start, end=end)
