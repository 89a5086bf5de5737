"""The investigation in docs/kernel.md runs."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "kernel.md"


def test_the_investigation_gives_the_answers_and_the_chart_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.warns(UserWarning, match="goes to the model"):
        exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), {})
    header = slice(24)  # a PNG's signature and size
    assert Path("kernel.png").read_bytes()[header] == PAGE.with_suffix(".png").read_bytes()[header]
