"""The `[notify]` section, and sending one message by webhook, Slack or e-mail."""

import json
import logging
import os
import re
import smtplib
import ssl
from base64 import b64encode
from collections.abc import Callable
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate
from html import escape
from http.client import HTTPException
from typing import Annotated, Any, Literal, Self
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pydantic import AfterValidator, Field, field_validator, model_validator

from ..compute.settings import Names, Section
from ..storage.outbox import Json, Rejected, Undelivered

TIMEOUT_SECONDS = 10.0
_log = logging.getLogger(__name__)


class Busy(Undelivered):
    """The message certainly did not arrive, and the cause may pass in a moment."""


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("give the name of an environment variable, not its value")
    return name


Variable = Annotated[str, AfterValidator(_variable_name)]


class Notify(Section):
    """Where a monitor's news goes. URLs and passwords stay in the environment, under the names given here."""

    webhook_url_env: Variable | None = None
    slack_url_env: Variable | None = None
    email_to: Names = Field(default_factory=list)
    email_from: str | None = None
    smtp_host: str = Field(default="localhost", pattern=r"^[\w.:-]+$")
    smtp_port: int | None = Field(default=None, gt=0, lt=65_536)
    smtp_security: Literal["starttls", "tls", "none"] | None = None
    smtp_user: str | None = None
    smtp_password_env: Variable | None = None
    min_severity: Literal["warning", "critical"] = "warning"

    @field_validator("email_to", "email_from")
    @classmethod
    def _plain_addresses(cls, given: list[str] | str | None) -> list[str] | str | None:
        for address in [given] if isinstance(given, str) else given or []:
            if not re.fullmatch(r"[\w.+'=-]+@[\w.-]+", address, re.ASCII):
                raise ValueError(f"{address!r} is not an address such as risk@example.com")
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.email_to) != bool(self.email_from):
            raise ValueError("e-mail needs both email_to and email_from")
        if bool(self.smtp_user) != bool(self.smtp_password_env):
            raise ValueError("a login needs both smtp_user and smtp_password_env")
        return self

    @property
    def security(self) -> str:
        """Encrypted, unless the server is on this machine or the file says otherwise."""
        is_local = self.smtp_host in ("localhost", "127.0.0.1", "::1")
        return self.smtp_security or ("tls" if self.smtp_port == 465 else "none" if is_local else "starttls")


def senders(settings: Notify) -> dict[str, Callable[[Json], None]]:
    """A function for each channel. It returns once the message is accepted, or raises `Undelivered`."""
    found: dict[str, Callable[[Json], None]] = {}
    if webhook := settings.webhook_url_env:
        found["webhook"] = lambda message: _post(webhook, message["id"], message)
    if slack := settings.slack_url_env:
        found["slack"] = lambda message: _post(slack, message["id"], _for_slack(message))
    if settings.email_to:
        found["email"] = lambda message: _mail(settings, message)
    return found


def _secret(variable: str) -> str:
    if value := os.environ.get(variable):
        return value
    raise Undelivered(f"the variable {variable} is not set")


def _for_slack(message: Json) -> Json:
    # Slack's mentions and links are all in angle brackets. A zero-width space also breaks a bare @channel,
    # which Slack-compatible servers obey, and a bare URL.
    text = escape(f"{message['subject']}\n{message['body']}", quote=False)
    inert = text.replace("@", "@\u200b").replace("://", ":\u200b//")
    return {"text": inert, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


class _NoRedirects(HTTPRedirectHandler):
    """A redirected POST becomes a GET without the message, and would pass for a delivery."""

    def redirect_request(self, *_: Any) -> None:
        return None


def _post(variable: str, message_id: str, payload: Json) -> None:
    headers = {"Content-Type": "application/json", "Idempotency-Key": message_id, "User-Agent": "driftline"}
    try:
        url = urlsplit(_secret(variable).strip())
        if url.scheme not in ("http", "https"):
            raise ValueError
        login, _, host = url.netloc.rpartition("@")
        if login:
            headers["Authorization"] = f"Basic {b64encode(unquote(login).encode()).decode()}"
        request = Request(url._replace(netloc=host).geturl(), json.dumps(payload).encode(), headers)
        build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
    except HTTPError as error:
        error.close()
        kind = (
            Rejected if error.code in (400, 413, 422) else Busy if error.code in (429, 503) else Undelivered
        )
        raise kind(f"the endpoint answered HTTP {error.code}") from None
    except ValueError:
        raise Undelivered(f"the variable {variable} does not hold an http or https URL") from None
    except (OSError, HTTPException) as error:
        raise _connection_problem(error.reason if isinstance(error, URLError) else error) from None


def _connection_problem(error: object) -> Undelivered:
    # The error's own text may quote the URL, which is the secret.
    kind = Busy if isinstance(error, ConnectionRefusedError) else Undelivered
    return kind(f"the connection failed ({type(error).__name__})")


def _letter(settings: Notify, message: Json) -> EmailMessage:
    letter = EmailMessage()
    letter["From"], letter["To"] = settings.email_from, ", ".join(settings.email_to)
    # The library would decode an =?utf-8?…?= word, and a line break in it would start a header.
    letter["Subject"] = message["subject"].replace("=?", "= ?")
    letter["Date"] = formatdate(usegmt=True)
    letter["Message-ID"] = f"<{message['id']}@driftline.invalid>"
    letter["Auto-Submitted"] = "auto-generated"  # no out-of-office replies
    letter.set_content(message["body"], cte="quoted-printable")
    return letter


def _connect(settings: Notify) -> smtplib.SMTP:
    port = settings.smtp_port or {"none": 25, "starttls": 587, "tls": 465}[settings.security]
    if settings.security == "tls":
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(settings.smtp_host, port, timeout=TIMEOUT_SECONDS, context=context)
    return smtplib.SMTP(settings.smtp_host, port, timeout=TIMEOUT_SECONDS)


def _mail(settings: Notify, message: Json) -> None:
    password = settings.smtp_password_env and _secret(settings.smtp_password_env)
    try:
        with closing(_connect(settings)) as server:
            if settings.security == "starttls":
                server.starttls(context=ssl.create_default_context())
            if settings.smtp_user and password:
                server.login(settings.smtp_user, password)
            refused = server.send_message(_letter(settings, message))
            with suppress(OSError):  # the message is accepted, however the goodbye goes
                server.quit()
    except smtplib.SMTPResponseException as error:
        final = Rejected if isinstance(error, smtplib.SMTPDataError) else Undelivered
        raise (Busy if error.smtp_code < 500 else final)(
            f"the server answered SMTP {error.smtp_code}"
        ) from None
    except smtplib.SMTPRecipientsRefused:
        raise Undelivered("the server refused every recipient") from None
    except smtplib.SMTPNotSupportedError:
        raise Undelivered("the server does not offer STARTTLS or a login: check smtp_security") from None
    except (OSError, UnicodeError) as error:
        raise _connection_problem(error) from None
    if refused:  # sending again would repeat it for the others
        _log.warning("The mail server refused %s; the other recipients have the message.", ", ".join(refused))
