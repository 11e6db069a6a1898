"""Time and memory from 1e5 to 1e8 visibilities, and from 256 to 4096 pixels a side."""

import argparse
import json
import resource
import subprocess
import sys

import jax
import numpy as np
from common import record, timed

import jaxuq as uq

CASES = [(1e5, 256), (1e6, 256), (1e7, 256), (1e7, 1024), (1e8, 4096)]
CELL, PART, NOISE = 1e-6, 100_000, 1e-3
PLACES = np.array([[0, 0], [0.2, -0.3], [-0.35, 0.1]])  # of the width
FLUXES = np.array([1.0, 0.3, 0.1])


def stream(count, size):
    """Three points on a flat sky, made anew for each pass as if they were read from a file."""

    def parts():
        for seed in range(int(count) // PART):
            u, v, real, imaginary = np.random.default_rng(seed).standard_normal(
                (4, PART), np.float32
            )
            uvw = np.stack([u, v, 0 * u], axis=1).clip(-4, 4).astype(float) / (8.1 * CELL)
            turns = uvw[:, :2] @ (np.rint(PLACES * size)[:, ::-1] * [-CELL, CELL]).T
            phases = 2 * np.pi * (turns - np.rint(turns)).astype(np.float32)
            data = np.cos(phases) @ FLUXES + 1j * (np.sin(phases) @ FLUXES)
            sigma = NOISE * count**0.5
            yield uq.radio.Visibilities(uvw, data + sigma * (real + 1j * imaginary), sigma**-2)

    return uq.radio.Stream(parts)


def reconstruction(count, size):
    """What `reconstruct` does, with a fixed number of steps."""
    source, scan = timed(lambda: stream(count, size))
    obs = source.observe((size, size), CELL)
    compressed, compress = timed(obs.compress)
    solve = lambda steps, *given: (
        uq.MAP(uq.Positive(uq.MultiscalePrior()), tolerance=0, max_steps=steps)(*given).image
    )
    rough, first = timed(lambda: solve(30, compressed))
    compressed, anchor = timed(lambda: obs.anchor(compressed, rough))
    image, second = timed(lambda: solve(30, compressed, rough))
    near = lambda row, column: float(image[row - 2 : row + 3, column - 2 : column + 3].sum())
    found = [near(*place) for place in (np.rint(PLACES * size) + size // 2).astype(int)]
    assert np.allclose(found, FLUXES, atol=20 * NOISE), found
    times = {"scan_s": scan, "compress_s": compress, "anchor_s": anchor, "step_s": second / 30}
    return times | {"total_s": scan + compress + first + anchor + second}


def job(count, size):
    sky = uq.radio.simulate_sky(jax.random.key(11), (size, size), extent=0.8)
    uvw = uq.radio.tracks(
        uq.radio.meerkat_like(0),
        frequency=1.4e9,
        declination=-0.6,
        hours=4,
        samples=int(count / 2016),
    )
    vis = uq.radio.Visibilities(uvw, np.ones(len(uvw)), 1)
    obs = vis.observe(sky.shape, cell := vis.coarsest_cell() / 1.5)
    sky *= 3000 * obs.noise / obs.normal(sky).max()
    vis = uq.radio.Visibilities(uvw, obs.simulate(jax.random.key(0), sky).data, 1)
    result, seconds = timed(lambda: uq.radio.image(vis, size=size, cell=cell))
    found = {"w_term": result.w_term, "drift": result.drift, "warnings": result.warnings}
    return found | {"total_s": seconds, "coverage": result.coverage(sky)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=("reconstruction", "job"))
    parser.add_argument("--one", nargs=2, type=float, help="one case, in this process")
    options = parser.parse_args()
    if options.one:
        found = globals()[options.test](options.one[0], int(options.one[1]))
        print(
            json.dumps(
                found | {"peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}
            )
        )
        return
    results = {}
    for count, size in CASES if options.test == "reconstruction" else [(1e6, 1024)]:
        command = [sys.executable, __file__, options.test, "--one", str(count), str(size)]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        results[f"{count:.0e} samples, {size} pixels"] = json.loads(output)
        print(count, size, output, flush=True)
    record(f"scaling-{options.test}", results)


if __name__ == "__main__":
    main()
