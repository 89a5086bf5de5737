"""Pruning the store, and then the files that nothing in it refers to."""

from datetime import timedelta

from ..storage.environment import Settings
from ..storage.snapshots import Snapshots
from ..storage.store import Store


def prune(older_than: timedelta, *, delete: bool) -> tuple[dict[str, int], bool]:
    """How many things of each kind go, and whether a run kept the snapshots from going this time."""
    snapshots = Snapshots()  # first, so that it notices any run that saves after the store is read
    with Store() as store:
        rows = store.prune(older_than, delete=delete)
    for page in map(Settings().page, rows.reports if delete else []):
        page.unlink(missing_ok=True)
    files = snapshots.prune(rows.keep_snapshot_ids, rows.keep_cache_entries, delete=delete)
    counts = {
        "reports": len(rows.reports),
        **rows.others,
        "snapshots": files.snapshots,
        "Parquet parts": files.parts,
        "cache entries": files.cache_entries,
        "megabytes of files": round(files.bytes / 1e6),
    }
    return {kind: count for kind, count in counts.items() if count}, files.busy
