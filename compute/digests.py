"""Names for kept results, made from all that decided them."""

import json
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any


def digest(facts: Any) -> str:
    return sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:32]


@cache
def code_version(package: str = "compute") -> str:
    """A digest of a package's source: a release number would miss an upgrade from git."""
    folder = Path(__file__).parents[1] / package
    return digest([path.read_text("utf-8") for path in sorted(folder.rglob("*.py"))])
