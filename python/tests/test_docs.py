"""The examples in the manual that need no GPU."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "start", "frameworks"),
    [
        ("science.md", "# ", []),
        ("python.md", "## Segments and groups", []),
        ("quantiles.md", "# ", []),
        ("lists.md", "# ", ["torch"]),
        ("training.md", "# ", ["torch", "jax"]),
    ],
)
def test_examples_run(page, start, frameworks, tmp_path, monkeypatch):
    for name in frameworks:
        pytest.importorskip(name)
    text = (DOCS / page).read_text(encoding="utf-8")
    examples = re.findall(
        r"^```python\n(.*?)^```", text[text.index(start) :], re.MULTILINE | re.DOTALL
    )
    assert any("assert" in example for example in examples)
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples), page, "exec"), {})  # noqa: S102
