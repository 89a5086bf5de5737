"""The alert rules. Each batch of features gathers evidence, and one verdict weighs all of it."""

from ..performance import Performance
from ..tallies import Comparison, Feature
from .delivery import examine_delivery
from .evidence import Evidence
from .features import examine_feature
from .risk import examine_outcomes, examine_risk_order, examine_score
from .verdict import conclude

__all__ = ["Evidence", "conclude", "examine"]


def examine(
    evidence: Evidence,
    comparison: Comparison,
    features: list[Feature],
    performance: Performance | None,
    undated_rows: int | None,
) -> None:
    """`undated_rows` is given to the one batch that also answers for the table as a whole."""
    if undated_rows is not None:
        examine_delivery(evidence, comparison, undated_rows)
        examine_outcomes(evidence, comparison)
    for feature in features:
        examine_feature(evidence, feature)
        if feature.name != comparison.job.columns.score:
            examine_risk_order(evidence, feature)
    if performance:
        examine_score(evidence, performance)
