"""Build the manual: sphinx-build -W docs build/manual."""

import sys
from importlib import metadata
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "jaxuq"
release = metadata.version("jaxuq")
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "reference",
]
exclude_patterns = ["**/.ipynb_checkpoints"]

html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_merge_streams = True

default_role = "code"
autosummary_generate = False
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
python_maximum_signature_line_length = 100
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"


def relink(app, name, source):
    """In the repository the notebooks lie beside docs/, and in the manual inside it."""
    if name.startswith("notebooks/"):
        source[0] = source[0].replace("](../docs/", "](../")


def setup(app):
    app.connect("source-read", relink)
