"""From a path, folder, glob or database setting to the things to read."""

import os
import re
from urllib.parse import unquote

from fsspec import AbstractFileSystem
from fsspec.utils import glob_translate

from ...compute.errors import InputError
from ...compute.files import filesystem
from ..sources import Location
from .files import FORMATS, DataFile, extension, is_hidden, stamp
from .reader import Reader

# In a folder of data these are notes and metadata. Naming them, or a glob that ends in them, reads them.
_SIDE_FILES = ("txt", "json", "dat")


def readers(location: Location) -> list[Reader]:
    """In order of name. A folder or glob with no files gives none; one that is not there is an error."""
    if location.source is None:
        from .sql import Query

        return [Query(location)]
    try:
        return _files(location.source, location)
    except PermissionError:
        raise InputError(f"The source {location.source} cannot be read: access is denied.") from None
    except FileNotFoundError as error:
        raise InputError(f"The source {error.filename or location.source} does not exist.") from None


def _files(source: str, location: Location) -> list[Reader]:
    files, path = filesystem(source)
    scheme = "s3://" if "://" in source else ""
    if files.isfile(path):
        return [DataFile(source, location, stamp(source), {})]
    root, pattern = _split(files, path if scheme else os.path.abspath(path))
    if root is None:
        raise FileNotFoundError
    # A pattern that has no ending may name folders, whose files then count.
    depth = pattern.count("/") + 1 if "**" not in pattern and extension(pattern) in FORMATS else None
    found = files.find(root, maxdepth=depth, detail=True, **({} if scheme else {"on_error": "raise"}))
    fitting = re.compile(glob_translate(pattern))
    inside = re.compile(glob_translate(f"{pattern}/**") if "**" not in pattern else fitting.pattern)
    chosen: list[Reader] = []
    for name, info in sorted(found.items()):
        below, ending = name[len(root) :].lstrip("/"), extension(name)
        is_data = ending in FORMATS and (ending not in _SIDE_FILES or ending == extension(pattern))
        if is_data and not is_hidden(below) and (fitting.match(below) or inside.match(below)):
            chosen.append(DataFile(scheme + name, location, stamp(scheme + name, info), _partitions(below)))
    return chosen


def _split(files: AbstractFileSystem, path: str) -> tuple[str | None, str]:
    """The deepest folder that exists, and the pattern below it. Brackets in a folder's name are plain."""
    root, steps = path.rstrip("/"), list[str]()
    while root and (re.search(r"[*?]", root) or not files.isdir(root)):
        root, _, step = root.rpartition("/")
        steps.insert(0, step)
    if not root or (steps and not re.search(r"[*?\[]", steps[0])):
        return None, ""
    if steps and not re.search(r"[*?]", "/".join(steps)) and not files.glob(path):
        return None, ""  # more likely a missing "loans [1].csv" than a pattern
    return root, "/".join(steps) or "**"


def _partitions(path: str) -> dict[str, str | None]:
    """The columns that Hive-style folders such as `month=2026-08` stand for."""
    pairs = (step.split("=", 1) for step in path.split("/")[:-1] if "=" in step[1:])
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }
