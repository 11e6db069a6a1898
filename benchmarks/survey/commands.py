"""Imports and the command line, each from a cold start."""

import sys
import tempfile

from common import COMMAND, run_command

IMPORTS = {
    "import jax": "import jax",
    "import jax, jaxuq": "import jax, jaxuq",
    "and use reconstruct and calibrate": "import jaxuq as uq; uq.reconstruct, uq.calibrate",
    "and use radio": "import jaxuq as uq; uq.radio",
}


def commands():
    quick = {name: [sys.executable, "-c", code] for name, code in IMPORTS.items()}
    quick["jaxuq --help"] = [*COMMAND, "--help"]
    with tempfile.TemporaryDirectory() as folder:
        median = lambda runs: sorted(runs, key=lambda run: run["seconds"])[len(runs) // 2]
        found = {
            name: median([run_command(words, folder) for _ in range(5)])
            for name, words in quick.items()
        }
        demo = [*COMMAND, "demo", "--quiet", "--overwrite", "--out", f"{folder}/out"]
        return found | {
            f"jaxuq demo, {run} run": run_command(demo, f"{folder}/cache")
            for run in ("first", "second")
        }
