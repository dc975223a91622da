"""The examples in the manual that need no GPU."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(("page", "start"), [("science.md", "# "), ("python.md", "## Partials")])
def test_examples_run(page, start, tmp_path, monkeypatch):
    text = (DOCS / page).read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", text[text.index(start) :], re.M | re.S)
    assert any("assert" in example for example in examples)
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples), page, "exec"), {})
