"""What to measure and when to alert: the sections of a monitor file that `monitor()` shares."""

from collections.abc import Collection, Mapping
from datetime import date
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    PlainSerializer,
    ValidationError,
    field_validator,
    model_validator,
)

from .errors import InputError, suggest

Value = bool | int | float | str
Grain = Literal["day", "week", "month", "quarter"]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, Value) else value


Names = Annotated[list[str], BeforeValidator(_listed)]
Values = Annotated[list[Value], BeforeValidator(_listed)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
# A section for a name or pattern overrides only the keys that it sets, so only those are written out.
_SET_KEYS = PlainSerializer(lambda section: section.model_dump(exclude_unset=True))


class Section(BaseModel):
    """A frozen group of settings in which an unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}.{suggest(str(key), cls.model_fields)}")
        return given

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Validate, and turn the first problem into one plain message."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(str(step) for step in problem["loc"] if "[" not in str(step))
            message = problem["msg"].removeprefix("Value error, ")
            raise InputError(f"{where}: {message}" if where else message) from None


class Columns(Section):
    """The role of each column."""

    features: Names | None = None
    exclude: Names = []
    sensitive: Names = []
    categorical: Names = []
    time: str | None = None
    date_format: str | None = None
    timezone: str = "UTC"
    target: str | None = None
    bad_value: Values | None = None
    ignore_values: Values = []
    maturity_days: int | None = Field(default=None, ge=0, le=36_500)
    bad_date: str | None = None
    horizon_days: int | None = Field(default=None, gt=0, le=36_500)
    decision: str | None = None
    approved_value: Values | None = None
    score: str | None = None
    score_kind: Literal["p_bad", "p_good", "points"] | None = None
    weight: str | None = None
    amount: str | None = None
    segments: Names = []
    missing_values: Values | dict[str, Values] = []
    special_values: Values | dict[str, Values] = []

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{zone!r} is not a time zone such as 'Europe/Warsaw'") from None
        return zone

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, needed in [
            ("bad_date", "horizon_days"),
            ("horizon_days", "bad_date"),
            ("bad_date", "time"),
            ("maturity_days", "time"),
            ("decision", "approved_value"),
            ("approved_value", "decision"),
            ("bad_value", "target"),
            ("score_kind", "score"),
        ]:
            if getattr(self, key) is not None and getattr(self, needed) in (None, []):
                raise ValueError(f"{key} needs {needed} as well")
        single = [name for name in (self.time, self.target, self.bad_date, self.score, self.weight) if name]
        for name in single:
            if (single + self.segments).count(name) > 1:
                raise ValueError(f"column {name!r} has two roles")
        if len(set(self.segments)) < len(self.segments):
            raise ValueError("segments names a column twice")
        return self

    @property
    def roles(self) -> list[str]:
        """The columns that have a job other than being a feature."""
        named = [self.time, self.target, self.bad_date, self.decision, self.score, self.weight, self.amount]
        return list(dict.fromkeys(name for name in [*named, *self.segments] if name))

    @property
    def ripening_days(self) -> int:
        """How old a row must be before its label counts."""
        return max(self.maturity_days or 0, self.horizon_days or 0)


class FeatureSettings(Section):
    """What the team knows about one feature."""

    description: str | None = None
    source: str | None = None
    importance: FiniteFloat | None = None
    cuts: list[FiniteFloat] | None = None
    groups: list[Values] | None = None
    points: list[FiniteFloat] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.cuts is not None and self.groups is not None:
            raise ValueError("give cuts or groups, not both")
        if any(low >= high for low, high in pairwise(self.cuts or [])):
            raise ValueError("cuts must rise")
        members = [str(member) for group in self.groups or [] for member in group]
        if len(set(members)) < len(members) or [] in (self.groups or []):
            raise ValueError("each group needs a value, and no value may be in two groups")
        if self.points is not None and self.cuts is None and self.groups is None:
            raise ValueError("points needs cuts or groups as well")
        return self


ByFeature = dict[str, Annotated[FeatureSettings, _SET_KEYS]]


class Analysis(Section):
    """How features are binned and periods are cut."""

    n_bins: int = Field(default=10, ge=2)
    max_categories: int = Field(default=50, ge=1)
    method: Literal["quantile", "uniform", "optimal"] = "quantile"
    grain: Grain = "month"
    psi_include_missing: bool = True
    psi_include_special: bool = True


class Thresholds(Section):
    """The effects that matter for one feature."""

    psi_warning: Positive = 0.10
    psi_critical: Positive = 0.25
    missing_warning: Positive = 0.03
    missing_critical: Positive = 0.08
    # The share of rows in new categories, or far outside the benchmark's range.
    unseen_warning: Positive = 0.01
    unseen_critical: Positive = 0.10

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for warning, critical in _levels(self.model_fields_set):
            if getattr(self, warning) > getattr(self, critical):
                raise ValueError(f"{warning} must not be above {critical}")
        return self


def _levels(keys: Collection[str]) -> list[tuple[str, str]]:
    """The warning and critical keys of each measure that has both among these."""
    pairs = [(key, key.replace("_warning", "_critical")) for key in keys if key.endswith("_warning")]
    return [pair for pair in pairs if pair[1] in keys]


class AlertSettings(Thresholds):
    """The monitor's thresholds, and the features that have their own."""

    false_discovery_rate: float = Field(default=0.01, gt=0, lt=1)
    approval_warning: Positive = 0.05
    approval_critical: Positive = 0.10
    coverage_warning: Positive = 0.05
    coverage_critical: Positive = 0.20
    auc_warning: Positive = 0.03
    auc_critical: Positive = 0.06
    # Relative changes: 0.2 is a fifth more, or less, than the benchmark's or the score's bad rate.
    bad_rate_warning: Positive = 0.20
    bad_rate_critical: Positive = 0.50
    calibration_warning: Positive = 0.20
    calibration_critical: Positive = 0.50
    features: dict[str, Annotated[Thresholds, _SET_KEYS]] = {}

    @model_validator(mode="before")
    @classmethod
    def _defaults_give_way(cls, given: Any) -> Any:
        """A threshold that is set past the default of its other level takes that one along."""
        if not isinstance(given, Mapping):
            return given
        moved = {}
        for warning, critical in _levels(cls.model_fields):
            for key, other, choose in ((warning, critical, max), (critical, warning, min)):
                if isinstance(value := given.get(key), int | float) and value > 0:
                    moved[other] = choose(value, cls.model_fields[other].default)
        return {**moved, **given}

    def for_feature(self, name: str) -> Thresholds:
        return self.model_copy(update=_overrides(self.features, name))


class Window(Section):
    """Days from `start` to `end`, both included. An absent end is open."""

    start: date | None = None
    end: date | None = None


class Job(Section):
    """Everything besides the data that decides a report's numbers."""

    columns: Columns = Field(default_factory=Columns)
    features: ByFeature = {}
    analysis: Analysis = Field(default_factory=Analysis)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    # The run's date: it decides which labels are ripe.
    as_of: date | None = None
    # The days that drift is judged on. Data is expected up to its end.
    window: Window = Field(default_factory=Window)
    # The days that outcomes are judged on, where that is an earlier window.
    outcome_window: Window | None = None

    def feature(self, name: str) -> FeatureSettings:
        return FeatureSettings().model_copy(update=_overrides(self.features, name))


def matches(name: str, pattern: str) -> bool:
    """Whether a column is the one named, or fits a pattern with `*` or `?`. Case and brackets are plain."""
    return fnmatchcase(name.strip().casefold(), pattern.strip().casefold().replace("[", "[[]"))


def values_for(declared: list[Value] | dict[str, list[Value]], name: str) -> list[Value]:
    """A feature's share of `missing_values` or `special_values`."""
    if isinstance(declared, list):
        return declared
    return [value for pattern, values in declared.items() if matches(name, pattern) for value in values]


SectionT = TypeVar("SectionT", bound=Section)


def _overrides(by_pattern: Mapping[str, SectionT], name: str) -> dict[str, Any]:
    """The keys set for a feature, with its own name winning over patterns."""
    fitting = sorted((pattern for pattern in by_pattern if matches(name, pattern)), key=name.__eq__)
    sections = [by_pattern[pattern] for pattern in fitting]
    return {key: getattr(section, key) for section in sections for key in section.model_fields_set}
