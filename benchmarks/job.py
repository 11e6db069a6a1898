"""Wall time and peak memory of the command line, from a cold start."""

import subprocess
import sys
import tempfile
import time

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
        return {"seconds": time.perf_counter() - start, "peak_gb": peak / 1e9}


if __name__ == "__main__":
    results = {
        "demo": measure("demo"),
        "m87": measure("image", data_file("visibilities/mojave.uvfits")),
    }
    print(results)
    record("job", results)
