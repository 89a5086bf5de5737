"""The monitor file: what to compare, how, when, and whom to tell."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import Field, PrivateAttr, field_validator, model_validator

from ..agent.nightly import AgentSettings
from ..compute.budget import ComputeBudget
from ..compute.digests import digest
from ..compute.errors import InputError, suggest
from ..compute.settings import AlertSettings, Analysis, ByFeature, Columns, Job, Section
from ..storage.sources import Source
from .notify import Notify


class Schedule(Section):
    """When `serve` runs the monitor, in the time zone of `[columns]`."""

    cron: str | None = None


class Monitor(Section):
    """A monitor's settings as they were written. Its paths are relative to `folder`."""

    name: str
    model_version: str | None = Field(None, coerce_numbers_to_str=True)
    current: Source
    benchmark: Source
    columns: Columns = Field(default_factory=Columns.model_construct)
    features: ByFeature = Field(default_factory=dict)
    analysis: Analysis = Field(default_factory=Analysis.model_construct)
    alerts: AlertSettings = Field(default_factory=AlertSettings.model_construct)
    budget: dict[str, Any] = Field(default_factory=dict)
    schedule: Schedule = Field(default_factory=Schedule)
    agent: AgentSettings = Field(default_factory=AgentSettings.model_construct)
    notify: Notify = Field(default_factory=Notify)

    _file: Path | None = PrivateAttr(None)

    @field_validator("name")
    @classmethod
    def _usable_name(cls, name: str) -> str:
        if not 0 < len(name.strip()) <= 100 or len(name.splitlines()) > 1:
            raise ValueError("give one line of 1 to 100 characters")
        for character in name.strip():
            if not character.isprintable():
                raise ValueError(f"take out {_spelled(character)}, which cannot be seen or typed")
        if name.strip() == "latest":
            raise ValueError("'latest' stands for the newest report, so choose another name")
        return name.strip()

    @field_validator("budget")
    @classmethod
    def _usable_limits(cls, limits: dict[str, Any]) -> dict[str, Any]:
        known = asdict(ComputeBudget())
        for key in limits.keys() - known.keys():
            raise ValueError(f"unknown key {key!r}.{suggest(key, known)}")
        ComputeBudget(**limits)
        return limits

    @model_validator(mode="after")
    def _windows_have_dates(self) -> Self:
        for section in ("current", "benchmark"):
            for key in ("start", "end", "last_days", "not_before"):
                if getattr(getattr(self, section), key) is not None and self.columns.time is None:
                    raise ValueError(f"{section}.{key} needs columns.time as well")
        return self

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def folder(self) -> Path:
        return self._file.parent if self._file else Path.cwd()

    @property
    def limits(self) -> ComputeBudget:
        return replace(ComputeBudget.batch(), **self.budget)

    @property
    def series(self) -> str:
        """Reports share a series for as long as their alerts can be compared."""
        return digest([self.benchmark.model_dump(mode="json", exclude_defaults=True), self.model_version])

    def run_date(self, moment: datetime | None = None) -> date:
        """The date of a moment, by default now, in the monitor's zone."""
        return (moment or datetime.now(UTC)).astimezone(ZoneInfo(self.columns.timezone)).date()

    def job(self, as_of: date) -> Job:
        """The job of one night. A moving window judges outcomes on earlier days, whose labels are ripe."""
        ripening = timedelta(self.columns.ripening_days if self.current.last_days else 0)
        return Job(
            columns=self.columns,
            features=self.features,
            analysis=self.analysis,
            alerts=self.alerts,
            as_of=as_of,
            window=self.current.window(as_of),
            outcome_window=self.current.window(as_of - ripening) if ripening else None,
        )


def load_monitor(given: str | Path | Mapping[str, Any]) -> Monitor:
    """A monitor from its file, or from the same keys as a mapping."""
    if isinstance(given, Mapping):
        return Monitor.parse(given)
    keys = read_keys(given)
    try:
        monitor = Monitor.parse(keys)
    except InputError as error:
        raise InputError(f"{given}: {error}") from None
    monitor._file = Path(given).absolute()
    return monitor


def read_keys(file: str | Path) -> dict[str, Any]:
    """A monitor file's keys, unchecked. The name defaults to the file's."""
    try:
        text = Path(file).read_text(encoding="utf-8-sig")
        return {"name": Path(file).stem} | tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read the monitor file {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text: a monitor file is TOML, saved as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.{_hint(str(error), text)}") from None


def _hint(error: str, text: str) -> str:
    """The usual causes: a Windows path, or a space, quote or dash pasted from a word processor."""
    if "Unescaped" in error or "hex value" in error:
        return " Put a Windows path in 'single quotes', or write it with /."
    if place := re.search(r"line (\d+), column (\d+)", error):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if found.isalpha() and not found.isascii():
            return ' Put a name with such letters in "quotes".'
        if not found.isascii():
            return f" The character there is {_spelled(found)}: type a plain one in its place."
    return ""


def _spelled(character: str) -> str:
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'a control code').lower()})"
