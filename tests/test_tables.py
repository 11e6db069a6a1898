"""The manual's figures are those that the benchmarks recorded."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def tables(root, *words):
    # Without site-packages, so it can use only the standard library.
    command = [sys.executable, "-S", root / "benchmarks/tables", *words]
    return subprocess.run(command, capture_output=True, text=True)


def part(name):
    return f"<!-- generated: {name} -->\n<!-- end -->\n"


def read(page):
    return page.read_text(encoding="utf-8")


def change(root, name, edit):
    file = root / f"benchmarks/results/{name}-cpu.json"
    edit(record := json.loads(read(file)))
    file.write_text(json.dumps(record))


@pytest.fixture
def copy(tmp_path):
    for folder in ("benchmarks/tables", "benchmarks/results"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/benchmarks.md", tmp_path / "docs")
    (tmp_path / "README.md").write_text(f"Before\n{part('headlines')}After\n")
    assert tables(tmp_path).returncode == 0
    return tmp_path


def test_pages_are_current():
    run = tables(ROOT, "--check")
    assert run.returncode == 0, run.stderr


def test_a_changed_result_changes_the_pages(copy):
    pages = copy / "README.md", copy / "docs/benchmarks.md"
    change(copy, "job", lambda record: record["results"]["m87"].update(seconds=4321.0))
    run = tables(copy, "--check")
    assert run.returncode == 1 and "README.md, benchmarks.md" in run.stderr
    assert not any("4,321 s" in read(page) for page in pages)
    tables(copy)
    assert all("4,321 s" in read(page) for page in pages)
    assert read(pages[0]).startswith("Before\n") and read(pages[0]).endswith("\nAfter\n")
    assert tables(copy, "--check").returncode == 0


@pytest.mark.parametrize(
    ("theirs", "cell"), [(0.5, "**0.50, slower**"), (1.5, "**1.5, under the aim**"), (9.96, "10")]
)
def test_a_ratio_under_the_aim_is_marked(copy, theirs, cell):
    def edit(record):
        record["results"]["pass"]["later_s"], record["results"]["ducc0"]["seconds"] = 1.0, theirs

    change(copy, "wide-field-speed", edit)
    tables(copy)
    (row,) = (line for line in read(copy / "docs/benchmarks.md").split("\n") if "| ducc0 |" in line)
    assert f"| 1.0 s | {cell} |" in row


def test_a_record_from_another_machine_is_named(copy):
    change(copy, "draws", lambda record: record["hardware"].update(cores=96))
    tables(copy)
    assert "For `draws`: 96 cores" in read(copy / "docs/benchmarks.md")


def test_a_new_file_adds_a_topic(copy):
    topic = "from blocks import block\n@block\ndef novelty():\n    return 'Found'\n"
    (copy / "benchmarks/tables/novelty.py").write_text(topic)
    (copy / "docs/new.md").write_text(part("novelty"))
    tables(copy)
    assert "\nFound\n" in read(copy / "docs/new.md")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (part("unknown"), "has a block unknown"),
        ("<!-- generated: job -->\nProse\n" + part("draws"), "lacks its first or last line"),
    ],
)
def test_a_faulty_page_is_left_alone(copy, text, message):
    (copy / "README.md").write_text(text)
    run = tables(copy)
    assert run.returncode == 1 and message in run.stderr
    assert read(copy / "README.md") == text


def test_a_run_without_its_peers_is_refused(copy):
    change(copy, "networks", lambda record: record["results"].pop("peers"))
    run = tables(copy)
    assert run.returncode == 1 and "peer_times needs a missing result: 'peers'" in run.stderr
