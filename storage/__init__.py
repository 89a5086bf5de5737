"""Sources, Parquet snapshots and the SQL store."""

from typing import TYPE_CHECKING

from ..compute.lazy import exports

if TYPE_CHECKING:
    from .database import StoreUnavailable
    from .environment import Settings, scrub
    from .store import ReportEntry, Store

__all__ = ["ReportEntry", "Settings", "Store", "StoreUnavailable", "scrub"]

__getattr__ = exports(
    __name__, database="StoreUnavailable", environment="Settings scrub", store="ReportEntry Store"
)
