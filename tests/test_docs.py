"""The Python examples in the manual run, each page from top to bottom."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
SLOW = [
    pytest.param(page, marks=pytest.mark.full)
    for page in (
        "generative.md",
        "training.md",
        "convex.md",
        "sampling.md",
        "trust.md",
        "lensing.md",
        "medical.md",
        "scale.md",
    )
]
PAGES = "library.md", "extending.md", "networks.md", *SLOW


@pytest.mark.parametrize("page", PAGES)
def test_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)
    assert blocks
    exec("\n".join(blocks), {"__name__": __name__})
