import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=HealthCheck,
)
settings.load_profile("quick")

PUBLIC_DATA = Path(os.environ.get("PUBLIC_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")

# Cleared at import, so that fixtures of any scope are kept from a developer's own store, cluster and model.
for name in list(os.environ):
    if name.startswith(("DRIFTLINE_", "OPENAI_", "PREFECT_API_", "AWS_")):
        del os.environ[name]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DRIFTLINE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("set PUBLIC_DATA to a folder with the public data sets")
    return PUBLIC_DATA
