"""Settings that come from the environment, and keeping its secrets out of messages."""

import os
import re
import stat
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from ..compute.errors import InputError

_SECRET_NAME = re.compile(r"SECRET|PASSW|WEBHOOK|SLACK.*URL|_(KEY|KEY_ID|TOKEN|PASS|PWD|AUTH_STRING)$", re.I)
_PASSWORD_IN_URL = re.compile(r"(://[^:/@\s]*:)(\S+)(?=@)")
_PASSWORD_AS_OPTION = re.compile(r"([?&;](?:password|pwd|token|secret)=)([^&;\s]+)", re.I)
# A shorter value is a switch, a count or a placeholder, and hiding it would garble every message.
SHORTEST_SECRET = 6


class Variables(BaseSettings):
    """Settings from the environment. A bad value is one message that names its variable."""

    model_config = SettingsConfigDict(env_prefix="DRIFTLINE_", env_ignore_empty=True, frozen=True)

    def __init__(self, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            problem = error.errors()[0]
            message = problem["msg"].removeprefix("Value error, ")
            variable = f"{self.model_config['env_prefix']}{problem['loc'][0]}".upper()
            raise InputError(f"{variable}: {message}.") from None


class Settings(Variables):
    """The `DRIFTLINE_*` variables."""

    home: Path = Path(".driftline")
    db_url: str | None = Field(default=None, repr=False)
    snapshot_url: str | None = None
    dask_address: str | None = None
    model: str | None = None
    model_sees_images: bool = False
    confidence: bool = True  # whether answers to questions show their scores

    @field_validator("db_url")
    @classmethod
    def _lasting(cls, url: str | None) -> str | None:
        if url and re.fullmatch(r"sqlite[^:]*://(/|/:memory:)?(\?.*)?", url):
            raise ValueError("a store in memory would lose each report, so name a file: sqlite:///reports.db")
        return url

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    def prepare_home(self) -> Path:
        """Create the home, readable by its owner only and ignored by git."""
        ignore = self.home / ".gitignore"
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not ignore.exists():
                # A mounted volume may be another user's, and a folder such as /tmp is everyone's.
                found = self.home.stat()
                if found.st_uid == os.getuid() and not found.st_mode & stat.S_ISVTX:
                    self.home.chmod(0o700)
                ignore.write_text("*\n")
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            raise InputError(f"DRIFTLINE_HOME: cannot use {self.home}: {error.strerror}.") from None
        return self.home

    @property
    def sqlite_file(self) -> Path:
        """The store, unless `db_url` names another."""
        return self.home / "driftline.db"

    def page(self, report_id: str) -> Path:
        """Where a run leaves its report as HTML."""
        return self.home / "reports" / f"{report_id}.html"

    @property
    def snapshots(self) -> str:
        """Where snapshots go: an absolute folder or an `s3://` URL."""
        if self.snapshot_url is None:
            return str(self.prepare_home() / "snapshots")
        if "://" in self.snapshot_url:
            return self.snapshot_url.rstrip("/")
        return str(Path(self.snapshot_url).expanduser().resolve())


def scrub(text: str, *secret_variables: str) -> str:
    """Hide URLs' passwords, and the values of variables that are named here or are named like secrets."""
    secrets = set()
    for name, value in os.environ.items():
        if name in secret_variables or _SECRET_NAME.search(name):
            secrets.add(value.strip())
        for pattern in (_PASSWORD_IN_URL, _PASSWORD_AS_OPTION):
            secrets.update(password for _, password in pattern.findall(value))
    spellings = {
        form for secret in secrets for form in (secret, unquote(secret), quote(os.fsencode(secret), ""))
    }
    for secret in sorted(spellings, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _PASSWORD_AS_OPTION.sub(r"\1***", _PASSWORD_IN_URL.sub(r"\1***", text))
