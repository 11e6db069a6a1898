"""Every example in the README and the manual runs, each page from top to bottom.

The files that the examples name are written here. Commands that install, check or build the
project, benchmarks and Slurm scripts are not run: see NOT_RUN. Any other command must be jaxuq's.
"""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from uvfits_writer import write_uvfits

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
START = "docs/start.md"  # whose blocks each stand alone
QUICK = {"docs/concepts.md", "docs/training.md", f"{START}-4"}  # the rest need --full
NOT_RUN = re.compile(
    r"python3 -m venv |pip install "
    r"|(pytest|ruff|mypy|lint-imports|sphinx-build|jupyter execute|\.ci/run)\b"
    r"|python3? benchmarks/|PEERS="
    r"|srun "
)
FENCE = re.compile(r"^ *```(\S*)[^\n]*\n(.*?)^ *```$", re.S | re.M)


def commands(script):
    """Without comments, or the folder of a virtual environment."""
    parts = re.split(r"\n|&&", script.replace("\\\n", " "))
    words = [shlex.split(re.sub(r"^\s*\.venv[\w-]*/bin/", "", p), comments=True) for p in parts]
    return [shlex.join(command) for command in words if command]


def steps(page):
    """(language, source). Python is padded, so that a traceback gives its line on the page."""
    for block in FENCE.finditer(PAGES[page]):
        language, source = block.groups()
        if language == "python":
            yield language, "\n" * PAGES[page].count("\n", 0, block.start(2)) + source
        elif language == "sh":
            yield from ((language, line) for line in commands(source) if not NOT_RUN.match(line))


def examples():
    for page in PAGES:
        found = list(steps(page))
        alone = {f"{page}-{number}": [step] for number, step in enumerate(found, 1)}
        for name, run in (alone if page == START else {page: found}).items():
            if run:
                yield pytest.param(
                    page, run, id=name, marks=() if name in QUICK else pytest.mark.full
                )


def write_visibilities(path):
    """A core and a knot, on baselines like the VLBA's at 8 GHz."""
    rng, mas = np.random.default_rng(0), np.radians(1 / 3.6e6)
    uvw = rng.normal(0, 6e7, (900, 3)).clip(-1.5e8, 1.5e8)
    blob = lambda width, east, north: np.exp(
        2j * np.pi * mas * uvw[:, :2] @ [east, north]
        - 2 * (np.pi * width * mas) ** 2 * (uvw[:, :2] ** 2).sum(1)
    )
    data = blob(0.5, 0, 0) + 0.5 * blob(1, -3, 1) + rng.normal(0, 0.05, (len(uvw), 2)) @ [1, 1j]
    write_uvfits(path, uvw, data, 0.05**-2, frequency=8e9)


def smooth_images(count, size):
    return gaussian_filter(np.random.default_rng(0).random((count, size, size)) ** 8, (0, 1, 1))


def write_predictions(path):
    truths = smooth_images(100, 32)
    estimates = truths + np.random.default_rng(1).normal(0, 0.1, truths.shape)
    np.savez(path, truths=truths, estimates=estimates, width=np.full(truths.shape, 0.05))


FILES = {
    "m87.uvfits": write_visibilities,
    "images.npy": lambda path: np.save(path, smooth_images(40, 48)),
    "predictions.npz": write_predictions,
}


def run_command(line, cache):
    _, *arguments = shlex.split(line)
    program = shutil.which("jaxuq", path=sysconfig.get_path("scripts")) or "jaxuq"
    environment = {"JAX_COMPILATION_CACHE_DIR": str(cache), **os.environ}
    subprocess.run([program, *arguments], env=environment, check=True)


@pytest.mark.parametrize(("page", "run"), list(examples()))
def test_examples(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, write in FILES.items():
        write(tmp_path / name)
    names = {"__name__": __name__}
    for language, source in run:
        if language == "python":
            exec(compile(source, ROOT / page, "exec"), names)
        else:
            run_command(source, tmp_path / "cache")


def test_no_example_is_missed():
    for page, text in PAGES.items():
        blocks = FENCE.findall(text)
        assert 2 * len(blocks) == text.count("```"), page
        for language, _ in blocks:
            assert language in ("python", "sh", "text", "{toctree}", "{include}"), page
        for language, source in steps(page):
            assert language == "python" or source.startswith("jaxuq "), (page, source)


def test_four_tasks_take_at_most_15_lines_each():
    lengths = [len(source.strip().splitlines()) for _, source in steps(START)]
    assert len(lengths) == 4
    assert max(lengths) <= 15


def anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", FENCE.sub("", text)):
            target = (ROOT / page).parent / file if file else ROOT / page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page}: {file}#{anchor}")
    assert not broken


def test_readme_lists_every_page():
    unlisted = [page for page in PAGES if f"]({page}" not in PAGES["README.md"]]
    assert unlisted == ["README.md", "docs/changelog.md"]


def test_layers_are_those_that_are_enforced():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    assert "\n".join(layers).replace(" |", ",") in PAGES["docs/contributing.md"]
