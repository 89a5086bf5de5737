"""Package exports that load on first use, so that a quick command does not pay for NumPy, Dask or Prefect."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(package: str, **names_by_module: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, from the space-separated names that each of its modules gives."""

    def load(name: str) -> Any:
        for module, names in names_by_module.items():
            if name in names.split():
                return getattr(import_module(f".{module}", package), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load
