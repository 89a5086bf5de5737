"""Local and S3 files behind one interface, for workers and storage alike."""

from contextlib import suppress
from uuid import uuid4

from fsspec import AbstractFileSystem, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from .errors import InputError


def filesystem(url: str) -> tuple[AbstractFileSystem, str]:
    """The file system that holds a path or an `s3://` URL, and the path inside it."""
    if "://" not in url:
        return LocalFileSystem(auto_mkdir=True), url
    if not url.startswith("s3://"):
        raise InputError(f"{url.partition('://')[0]}:// is not supported: give a path or an s3:// URL.")
    try:
        # A cached listing would hide tonight's files from a process that has run since yesterday.
        found: tuple[AbstractFileSystem, str] = url_to_fs(url, use_listings_cache=False)
    except ImportError:
        raise InputError("s3:// needs a driver: in Driftline's folder, run pip install '.[s3]'") from None
    return found


def write_atomically(url: str, data: bytes) -> None:
    """Write a file so that readers see all of it or none."""
    files, path = filesystem(url)
    if not isinstance(files, LocalFileSystem):
        files.pipe_file(path, data)  # an object appears only once it is whole
        return
    draft = f"{path}.{uuid4().hex}.tmp"
    try:
        files.pipe_file(draft, data)
        files.mv(draft, path)
    finally:
        with suppress(FileNotFoundError):
            files.rm_file(draft)
