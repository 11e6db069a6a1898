"""Wall time and peak memory of the command line, from a cold start."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import data_file, record


def measure(*words):
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-c", "from jaxuq.cli import app; app()", *words]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([*command, "--out", out, "--quiet"], stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        if process.returncode:
            raise SystemExit(f"jaxuq {words[0]} failed")
        cost = {"seconds": time.perf_counter() - start, "peak_gb": peak / 1e9}
        summary = json.loads(Path(out, "summary.json").read_text())
        return cost | {
            k: summary[k] for k in ("method", "flux_jy", "reduced_chi2", "peak_jy_per_beam")
        }


if __name__ == "__main__":
    results = {
        "demo": measure("demo"),
        "m87": measure("image", m87 := data_file("visibilities/mojave.uvfits")),
        **{f"m87_{m}": measure("image", m87, "--method", m) for m in ("gan", "quantiles")},
    }
    print(results)
    record("job", results)
