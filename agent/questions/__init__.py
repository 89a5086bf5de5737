"""Questions over stored reports: saved, compiled or generated SQL, run behind a read-only boundary."""

from typing import TYPE_CHECKING

from ...compute.lazy import exports

if TYPE_CHECKING:
    from .answer import Answer
    from .asking import ask

__all__ = ["Answer", "ask"]

__getattr__ = exports(__name__, answer="Answer", asking="ask")
