"""How often the main job's 90% intervals hold the truth, through the VLBA's coverage of M87."""

import argparse
import dataclasses

import jax
import numpy as np
from common import IMAGES, data_file, image, record

import jaxuq as uq

CELL = "0.3mas"


def tabulate(coverages):
    """For each group, the mean over the images that have it, and its standard error."""
    table = {}
    for group in coverages[0]:
        values = [c[group] for c in coverages if c[group] is not None]
        error = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else None
        table[group] = {"mean": np.mean(values) if values else None, "error": error}
        table[group]["images"] = len(values)
    return table


def whole_job(vis, sky, seed, method):
    """Observe `sky` with the file's coverage and weights, and run the job knowing nothing else."""
    obs = vis.observe(sky.shape, CELL).simulate(jax.random.key(seed), sky)
    seen = uq.radio.Visibilities(vis.uvw, obs.data, vis.weight)
    result = uq.radio.image(seen, size=len(sky), cell=CELL, seed=seed, method=method)
    coverage = result.coverage(sky) | {"fell back": float(result.method != method)}
    print(seed, coverage, flush=True)
    return coverage


def as_bright_as(sky, obs, dirty_peak):
    return np.asarray(sky * dirty_peak / obs.normal(sky).max())


def fresh(vis, count, method):
    """One calibration, for the real data, tried on fresh skies from its own population."""
    result = uq.radio.image(vis, size=128, cell=CELL, method=method)
    obs, coverages = result.observation, []
    compressed = obs.compress(jax.random.key(1), draws=32)
    skies = uq.radio.matching_skies(jax.random.key(2), compressed, result.model, count)
    for sky, keys in zip(skies, jax.random.split(jax.random.key(3), (count, 2)), strict=True):
        bars = result.calibrated(keys[0], obs.simulate(keys[1], sky).anchor(compressed, sky))
        bounds = {"image": bars.center, "lower": bars.lower, "upper": bars.upper}
        coverages.append(dataclasses.replace(result, **bounds).coverage(sky))
    return tabulate(coverages)


def jobs(vis, count, method):
    """The whole job on each of many skies of any kind, with peaks 100 to 10,000 times the noise."""
    obs, coverages = vis.observe((128, 128), CELL), []
    peaks = obs.noise * 10 ** np.random.default_rng(0).uniform(2, 4, count)
    for seed, peak in enumerate(peaks, 1000):
        sky = uq.radio.simulate_sky(jax.random.key(10**6 + seed), obs.shape)
        coverages.append(whole_job(vis, as_bright_as(sky, obs, peak), seed, method))
    return tabulate(coverages)


def real(vis, _, method):
    """The whole job on four real radio images, as bright as M87 in the dirty image."""
    obs, coverages = vis.observe((256, 256), CELL), {}
    peak = obs.residual(np.zeros(obs.shape)).max()
    for seed, name in enumerate(IMAGES):
        sky = image(name)
        if sky.shape != obs.shape:  # Cygnus A is twice as wide: bin it, and pad
            sky = np.pad(sky.reshape(128, 2, 256, 2).mean(axis=(1, 3)), ((64, 64), (0, 0)))
        coverages[name] = whole_job(vis, as_bright_as(sky, obs, peak), seed, method)
    return tabulate(list(coverages.values())) | {"each": coverages}


def main():
    tests = {test.__name__: test for test in (fresh, jobs, real)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=tests)
    parser.add_argument("--skies", type=int, default=100)
    parser.add_argument("--method", default="bootstrap")
    options = parser.parse_args()
    vis = uq.radio.read(data_file("visibilities/mojave.uvfits"))
    results = tests[options.test](vis, options.skies, options.method)
    print(results)
    suffix = "" if options.method == "bootstrap" else f"-{options.method}"
    record(f"coverage-{options.test}{suffix}", results)


if __name__ == "__main__":
    main()
