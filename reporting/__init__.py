"""Reports as HTML, Excel and Markdown."""

from typing import TYPE_CHECKING

from ..compute.lazy import exports

if TYPE_CHECKING:
    from .formats import export
    from .history import load_history

__all__ = ["export", "load_history"]

__getattr__ = exports(__name__, formats="export", history="load_history")
