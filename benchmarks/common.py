"""Problems, timing and records that the benchmarks share."""

import contextlib
import json
import os
import platform
import subprocess
import sys
import tempfile
import threading
import time
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
import psutil

import jaxuq as uq

IMAGES = ("M31", "3c288", "CYN", "W28")
RESULTS = Path(os.environ.get("JAXUQ_RESULTS", Path(__file__).parent / "results"))
COMMAND = sys.executable, "-c", "from jaxuq.cli import app; app()"


def data_file(name, instrument="radio"):
    if not os.environ.get("JAXUQ_DATA"):
        raise SystemExit("Set JAXUQ_DATA to the folder that docs/benchmarks.md describes.")
    return Path(os.environ["JAXUQ_DATA"]) / instrument / name


def arrays(instrument, name):
    return np.load(data_file(f"{name}.npz", instrument))


def image(name):
    return np.load(data_file("benchmark/problems.npz"))[f"{name}_image"].astype(np.float32)


def meerkat_points(hours):
    return np.load(data_file("benchmark/meerkat_uv.npz"))[f"uv_{hours}h"]


def meerkat_problem(truth, hours):
    """Points, data and weight at an input SNR of 30 dB, as in Liaudat et al. (2024)."""
    points = meerkat_points(hours)
    clean = np.asarray(uq.NUFFT(points, truth.shape).forward(truth))
    sigma = 10**-1.5 * np.linalg.norm(clean) / np.sqrt(len(clean))
    noise = np.random.default_rng(0).normal(size=(len(clean), 2)) @ [1, 1j] * sigma / np.sqrt(2)
    return points, (clean + noise).astype(np.complex64), float(2 / sigma**2)


def snr(truth, estimate):
    return float(20 * np.log10(np.linalg.norm(truth) / np.linalg.norm(truth - estimate)))


def timed(function):
    start = time.perf_counter()
    result = jax.block_until_ready(function())
    return result, time.perf_counter() - start


def first_and_later(function, seconds=2.0):
    """The time of the first call, and the median of the later ones."""
    first, later = timed(function)[1], []
    while sum(later) < seconds or len(later) < 3:
        later.append(timed(function)[1])
    return {"first_s": first, "later_s": float(np.median(later))}


def run_command(words, cache):
    """Its wall time and peak memory, with this folder as the cache of compiled programs."""
    start, environment = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=environment)
    with watching_memory(process.pid) as used:
        if process.wait():
            raise SystemExit(f"{words} failed")
        return {"seconds": time.perf_counter() - start, "peak_gb": max(used)}


@contextlib.contextmanager
def watching_memory(pid=None):
    """A list that gains the process's resident memory, in GB, a hundred times a second."""
    process, done = psutil.Process(pid), threading.Event()
    used = [process.memory_info().rss / 1e9]

    def watch():
        with contextlib.suppress(psutil.Error):
            while not done.wait(0.01):
                used.append(process.memory_info().rss / 1e9)

    threading.Thread(target=watch).start()
    try:
        yield used
    finally:
        done.set()


def denoiser_arrays(denoiser):
    """A `UNetDenoiser`, as peer_networks.py reads it."""
    leaves = jax.tree.leaves_with_path(denoiser)
    arrays = {"denoiser" + jax.tree_util.keystr(path): leaf for path, leaf in leaves}
    return arrays | {"shrink": denoiser.shrink}


def run_peer(python, script, arrays):
    """What `script` reports, run by the peers' Python on a file of these arrays."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(problem := Path(folder) / "problem.npz", **arrays)
        command = [python, Path(__file__).with_name(script), problem]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def record(name, results):
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    flags = {flag for line in lines if line.startswith("flags") for flag in line.split()}
    vectors = ", AVX-512" if "avx512f" in flags else ", AVX2" if "avx2" in flags else ""
    hardware = {
        "backend": jax.default_backend(),
        "device": jax.devices()[0].device_kind,
        "processor": models[0] + vectors if models else platform.processor(),
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
    }
    software = {"python": platform.python_version(), "jax": jax.__version__}
    document = {"hardware": hardware, "software": software | {"jaxuq": version("jaxuq")}}
    text = json.dumps(document | {"results": results}, indent=1)
    rounded = json.loads(text, parse_float=lambda number: float(f"{float(number):.4g}"))
    RESULTS.mkdir(parents=True, exist_ok=True)
    path = RESULTS / f"{name}-{jax.default_backend()}.json"
    path.write_text(json.dumps(rounded, indent=1) + "\n")
    print(f"Recorded {path}")
