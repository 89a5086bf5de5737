"""The tools of a session. To add one, declare it with `registry.tool` and list it here."""

from ..kernel import EVAL
from ..registry import ToolSpec
from .computing import describe_dataset, evaluate_risk, list_datasets, monitor_data, profile_data
from .digest import get_report_context
from .questions import ask, remember
from .reports import compare_reports, describe_report, list_reports, load_report, search_report_features
from .table import get_report_table

TOOLS: tuple[ToolSpec, ...] = (
    list_datasets,
    describe_dataset,
    profile_data,
    evaluate_risk,
    monitor_data,
    list_reports,
    load_report,
    describe_report,
    search_report_features,
    get_report_context,
    compare_reports,
    get_report_table,
    ask,
    remember,
    EVAL,
)
