"""Reports and their tables, stages, acknowledgements and the outbox."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_TYPES: dict[str, Any] = {
    "": sa.Double,
    "text": sa.Text,
    "integer": sa.BigInteger,
    "int32": sa.Integer,
    "date": sa.Date,
    "time": sa.DateTime,
    "boolean": sa.Boolean,
    "json": sa.JSON,
}

# Each column is name:type, or a bare name for a double; ! means not null.
_REPORT_TABLES = {
    "summary": """
        feature:text kind:text status:text row_count:integer psi psi_latest js_distance p_value missing_rate
        benchmark_missing_rate unreadable:integer mean benchmark_mean zero_rate benchmark_zero_rate
        top_value_share benchmark_top_value_share risk_status:text iv benchmark_iv ks auc benchmark_auc
        rank_correlation monotone:boolean points_shift description:text source:text importance
    """,
    "trend": """
        feature:text period:text segment:text status:text row_count:integer psi js_distance p_value
        missing_rate zero_rate top_value_share mean std min max risk_status:text iv ks auc rank_correlation
        points_shift
    """,
    "bins": """
        feature:text sample:text period:text segment:text bin:integer kind:text label:text lower upper
        status:text row_count:integer share observed:integer bad:integer bad_rate bad_rate_amount woe lift
        mean psi_part points
    """,
    "daily": """
        feature:text day:date status:text row_count:integer missing:integer missing_rate psi
    """,
    "labels": """
        period:text segment:text status:text row_count:integer eligible:integer observed:integer
        observed_rate bad:integer bad_rate bad_rate_amount benchmark_bad_rate applications:integer
        approved:integer approval_rate benchmark_approval_rate
    """,
    "performance": """
        period:text segment:text status:text row_count:integer observed:integer bad:integer bad_rate auc
        auc_low auc_high gini ks benchmark_auc predicted_bad_rate calibration_p_value expected_bad_rate
        estimated_auc
    """,
    "calibration": """
        period:text segment:text bin:integer label:text status:text observed:integer bad:integer bad_rate
        predicted_bad_rate calibration_p_value
    """,
    "alerts": """
        rule:text feature:text severity:text period:text segment:text since:date state:text value
        benchmark_value threshold p_value message:text
    """,
    "causes": """
        rule:text feature:text cause:text detail:text share
    """,
    "findings": """
        title:text severity:text text:text evidence:text author:text
    """,
}


def _columns(listed: str) -> list[sa.Column[Any]]:
    columns = []
    for entry in listed.split():
        name, _, kind = entry.removesuffix("!").partition(":")
        columns.append(sa.Column(name, _TYPES[kind], nullable=not entry.endswith("!")))
    return columns


def _create(name: str, key: str, columns: str, *constraints: sa.Constraint, **options: Any) -> None:
    op.create_table(name, *_columns(columns), sa.PrimaryKeyConstraint(*key.split()), *constraints, **options)


def upgrade() -> None:
    _create(
        "reports",
        "report_id",
        """report_id:text! monitor:text as_of:date kind:text! series:text! status:text! critical:int32!
        warning:int32! acknowledged:int32! superseded:boolean! created_at:time! save_order:integer!
        run_key:text dataset_id:text benchmark_id:text table_names:json! metadata:json!""",
        sa.UniqueConstraint("run_key"),
    )
    _create(
        "stages",
        "report_id stage",
        "report_id:text! stage:text! finished_at:time!",
        sa.ForeignKeyConstraint(["report_id"], ["reports.report_id"], ondelete="CASCADE"),
    )
    _create(
        "acknowledgements",
        "number",
        """number:int32! monitor:text! rule:text! feature:text severity:text! value who:text! reason:text!
        as_of:date until:date! created_at:time!""",
    )
    _create(
        "outbox",
        "number",
        """number:int32! monitor:text! channel:text! report_id:text message:json! created_at:time!
        attempts:int32! last_error:text delivered_at:time""",
    )
    _create("channels", "monitor channel", "monitor:text! channel:text! told:json!")
    op.create_index("ix_reports_monitor", "reports", ["monitor", "as_of"])
    op.create_index("ix_reports_save_order", "reports", ["save_order"])
    op.create_index("ix_acknowledgements_monitor", "acknowledgements", ["monitor"])
    op.create_index("ix_outbox_monitor", "outbox", ["monitor", "channel"])
    for name, columns in _REPORT_TABLES.items():
        keyed = f"report_id:text! row_number:int32! {columns}"
        _create(name, "report_id row_number", keyed, sqlite_with_rowid=False)
        if "feature:text" in columns:
            op.create_index(f"ix_{name}_feature", name, ["feature"], postgresql_using="spgist")
