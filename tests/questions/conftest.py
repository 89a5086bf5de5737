import pytest
from support.questions import fill

from driftline.storage import Store


@pytest.fixture
def store():
    with Store() as opened:
        yield fill(opened)


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    """For tests that add no report and no memory."""
    with Store(f"sqlite:///{tmp_path_factory.mktemp('store') / 'reports.db'}") as opened:
        yield fill(opened)
