"""Runs the Python examples of the README and the docs. Those of one page share their variables."""

import doctest
import re
from pathlib import Path

import pytest

import evenkeel

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", ROOT / "python/README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_examples(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, variables = page.read_text("utf-8"), {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        if "evenkeel.spark" in example[1]:
            request.getfixturevalue("spark")
        lines_above = "\n" * text.count("\n", 0, example.start(1))
        exec(compile(lines_above + example[1], page, "exec"), variables)  # noqa: S102


def test_the_packages_own_example():
    failed, attempted = doctest.testmod(evenkeel)
    assert attempted > 0 == failed
