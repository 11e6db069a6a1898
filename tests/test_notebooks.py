"""Each notebook runs, and so its own assertions hold."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
each_notebook = pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem
)


@pytest.mark.full
@each_notebook
def test_runs_and_leaves_no_files(path, tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(notebook, timeout=600).execute(cwd=str(tmp_path))
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
    assert not list(tmp_path.iterdir())


@each_notebook
def test_is_stored_with_figures_and_listed(path):
    stored = outputs(json.loads(path.read_text(encoding="utf-8")))
    assert any("image/png" in output.get("data", {}) for output in stored)
    assert not [o for o in stored if o["output_type"] == "error" or o.get("name") == "stderr"]
    assert path.stat().st_size < 300_000
    assert f"({path.name})" in (FOLDER / "README.md").read_text(encoding="utf-8")


def outputs(notebook):
    return [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
