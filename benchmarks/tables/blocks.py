"""What the topics share: the register of blocks, the records, and Markdown tables and numbers."""

import functools
import json
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "benchmarks" / "results"
BLOCKS = {}


def block(function):
    """Offer to the pages a function that returns Markdown."""
    if BLOCKS.setdefault(function.__name__, function) is not function:
        raise SystemExit(f"Two blocks are named {function.__name__}")
    return function


def record(name):
    return json.loads((RESULTS / f"{name}-cpu.json").read_text(encoding="utf-8"))


def results(name):
    return record(name)["results"]


def table(header, rows):
    """`header` is the titles, joined by " | ". Short rows end in empty cells."""
    count = header.count(" | ") + 1
    line = lambda cells: "| " + " | ".join(map(str, [*cells, *[""] * (count - len(cells))])) + " |"
    return "\n".join([f"| {header} |", "|---" * count + "|", *map(line, rows)])


def grouped(rows):
    """Leave out a row's first cell where it repeats that of the row above."""
    above = None
    for first, *rest in rows:
        yield "" if first == above else first, *rest
        above = first


def paragraphs(*parts):
    return "\n\n".join(parts)


def or_blank(form):
    """A format that gives nothing for a value that was not measured."""
    return functools.wraps(form)(lambda value, *rest: "" if value is None else form(value, *rest))


@or_blank
def fixed(value, places=2):
    return f"{value:z,.{places}f}"


@or_blank
def number(value, digits=2):
    """With that many significant digits, or all of those before the point."""
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return fixed(value, max(0, digits - 1 - exponent))


@or_blank
def seconds(value):
    return f"{number(1000 * value)} ms" if value < 0.0995 else f"{number(value)} s"


@or_blank
def percent(share, places=1):
    """Without the sign, which a table has in its header."""
    return fixed(100 * share, places)


@or_blank
def db(value):
    return f"{fixed(value, 1)} dB"


def gb(value):
    return f"{number(value)} GB"


def with_error(mean, error):
    """A share and its standard error, in per cent."""
    return percent(mean) if error is None else f"{percent(mean)} ± {percent(error)}"


def span(values, form=number):
    values = list(values)
    low, high = form(min(values)), form(max(values))
    return low if low == high else f"{low} to {high}"
