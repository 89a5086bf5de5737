"""The monitor file, the stages of a run, and the Prefect flow around them."""

import os
from typing import TYPE_CHECKING

from ..compute.lazy import exports

# Prefect reports usage unless it is told not to before it is imported. Child processes inherit this.
os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"
os.environ["DO_NOT_TRACK"] = "1"

if TYPE_CHECKING:
    from .flow import run_monitor
    from .monitor_file import Monitor, load_monitor
    from .stages import RunFailed

__all__ = ["Monitor", "RunFailed", "load_monitor", "run_monitor"]

__getattr__ = exports(__name__, flow="run_monitor", monitor_file="Monitor load_monitor", stages="RunFailed")
