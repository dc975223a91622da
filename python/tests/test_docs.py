"""The manual's Python examples, excerpts and links. `cargo test` runs its Rust and its commands."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [code for name, code in BLOCK.findall(page.read_text("utf-8")) if name == language]


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def unindented(text):
    return re.sub(r"^ +", "", text, flags=re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    program = "\n".join(blocks(page, "python"))
    for framework in re.findall(r"^import (torch|jax)$", program, re.MULTILINE):
        pytest.importorskip(framework)
    assert "assert" in program
    monkeypatch.chdir(tmp_path)
    exec(compile(program, page.name, "exec"), {})  # noqa: S102


@pytest.mark.parametrize(
    ("page", "language", "sources"),
    [
        ("architecture.md", "rust", ["kernels-gpu/src/ops/l1.rs", "kernels-gpu/src/catalog.rs"]),
        ("lab.md", "rust", ["kernels-gpu/src/lab/mod.rs", "lab/examples/own_kernel.rs"]),
        ("training.md", "py", ["python/warpfold/_gradients/rules.py"]),
    ],
)
def test_excerpts_are_in_their_sources(page, language, sources):
    for excerpt, source in zip(blocks(ROOT / "docs" / page, language), sources, strict=True):
        assert unindented(excerpt) in unindented((ROOT / source).read_text("utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
