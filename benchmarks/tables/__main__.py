"""Fill the generated parts of README.md and docs/*.md from benchmarks/results/*.json.

A part lies between the lines `<!-- generated: NAME -->` and `<!-- end -->`, and is what the
`@block` function NAME returns. Every file in this folder is searched, so a new topic is a new file.
"""

import argparse
import importlib
import re
from pathlib import Path

from blocks import BLOCKS, ROOT

PART = re.compile(r"^(<!-- generated: (\w+) -->)\n(?:(?!<!-- generated).*\n)*?<!-- end -->$", re.M)
MARKER = re.compile(r"^<!-- (?:generated|end)\b", re.M)


def filled(page):
    def part(match):
        opening, name = match.groups()
        if name not in BLOCKS:
            raise SystemExit(f"{page.name}: no file in benchmarks/tables has a block {name}")
        try:
            return f"{opening}\n\n{BLOCKS[name]()}\n\n<!-- end -->"
        except (KeyError, FileNotFoundError) as error:
            raise SystemExit(f"{page.name}: {name} needs a missing result: {error}") from error

    text, count = PART.subn(part, page.read_text(encoding="utf-8"))
    if len(MARKER.findall(text)) != 2 * count:
        raise SystemExit(f"{page.name}: a generated part lacks its first or last line")
    return text


def main():
    parser = argparse.ArgumentParser(prog="python benchmarks/tables", description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if a page is stale")
    check = parser.parse_args().check
    for topic in Path(__file__).parent.glob("[a-z]*.py"):
        importlib.import_module(topic.stem)
    pages = {page: filled(page) for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
    stale = [page for page, text in pages.items() if text != page.read_text(encoding="utf-8")]
    if check and stale:
        names = ", ".join(page.name for page in stale)
        raise SystemExit(f"Stale: {names}. Run python benchmarks/tables")
    for page in stale:
        page.write_text(pages[page], encoding="utf-8", newline="\n")
        print(f"Updated {page.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
