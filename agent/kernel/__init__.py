"""A Python interpreter that lives as long as its session, and the `eval` tool that runs cells in it."""

from .cell import Cell
from .kernel import Kernel, KernelSettings
from .tool import ATTACH_NOTICE, EVAL, attach, run_own_cell

__all__ = ["ATTACH_NOTICE", "EVAL", "Cell", "Kernel", "KernelSettings", "attach", "run_own_cell"]
