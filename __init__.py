"""Driftline: the drift monitor that a credit-risk team can leave running."""
