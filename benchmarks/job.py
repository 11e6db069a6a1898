"""Wall time and peak memory of the command line on M87, with an empty cache and then a full one."""

import json
import tempfile
from pathlib import Path

from common import COMMAND, data_file, record, run_command

KEPT = "method", "flux_jy", "reduced_chi2", "peak_jy_per_beam"


def measure(method):
    with tempfile.TemporaryDirectory() as out:
        words = [*COMMAND, "image", data_file("visibilities/mojave.uvfits"), "--method", method]
        words += ["--out", out, "--quiet", "--overwrite"]
        first, second = (run_command(words, f"{out}/cache") for _ in range(2))
        summary = json.loads(Path(out, "summary.json").read_text())
    return first | {"second_run_s": second["seconds"]} | {name: summary[name] for name in KEPT}


if __name__ == "__main__":
    results = {"m87": measure("bootstrap")} | {f"m87_{m}": measure(m) for m in ("gan", "quantiles")}
    print(results)
    record("job", results)
