"""The nightly turn's settings and entry point. The monitor file imports this, so it loads little."""

from typing import TYPE_CHECKING

from pydantic import Field

from ..compute.settings import Positive, Section

if TYPE_CHECKING:
    from ..compute.report import Report
    from ..storage import Store
    from .messages import Provider


class AgentSettings(Section):
    """The `[agent]` section of a monitor file."""

    max_iterations: int = Field(8, ge=1)
    max_tool_calls: int = Field(24, ge=1)
    max_context_chars: int = Field(100_000, ge=1)
    max_result_chars: int = Field(16_000, ge=1)
    max_total_tokens: int = Field(100_000, ge=1)
    tool_timeout_s: Positive = 20
    time_budget_s: Positive = 120
    max_tokens: int = Field(4096, ge=1)  # of one reply
    language: str = Field("English", min_length=1, max_length=40)
    business_context: str = Field("", max_length=1000)


def narrate(
    report: "Report", store: "Store", settings: AgentSettings, *, provider: "Provider | None" = None
) -> None:
    """Store the model's checked findings for a saved report, or keep the rule-based ones with the reason.

    The outcome is in `metadata["narration"]`. The model is the environment's unless `provider` is given.
    """
    from .narration import write_narrative

    findings, outcome = write_narrative(report, store, settings, provider)
    store.replace_findings(str(report.id), findings, {"narration": outcome})
    report.tables["findings"], report.metadata["narration"] = findings, outcome
