"""Sessions whose kernel runs in the sandbox, and on the host."""

import os

import pytest

from driftline.agent import Session
from driftline.agent.kernel.sandbox import why_no_sandbox

from .made_report import made_report


def need_sandbox():
    if why := why_no_sandbox():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(why)


@pytest.fixture(scope="module", params=["sandbox", "host"])
def mode(request):
    if request.param == "sandbox":
        need_sandbox()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DRIFTLINE_KERNEL_SANDBOX", str(request.param == "sandbox"))
        yield request.param


@pytest.fixture
def session(mode):
    with Session() as session:
        session.register_report(made_report())
        yield session


@pytest.fixture(scope="module")
def warm(mode):
    """One session for a module's tests, so that Polars and Matplotlib load once."""
    with Session() as session:
        session.register_report(made_report())
        yield session


def value(session, code):
    cell = session.eval(code)
    assert cell.status == "ok", cell
    return cell.result
