"""Mass maps under the COSMOS mask and noise (Remy et al. 2023), and of the real COSMOS shear."""

import argparse
import dataclasses

import jax
import numpy as np
from common import arrays, first_and_later, record, timed

import jaxuq as uq
from jaxuq import lensing

PIXEL, ARCMIN = "0.29arcmin", 1 / 0.29  # in pixels
COSMOS, MAPS = arrays("lensing", "cosmos"), arrays("lensing", "kappa_maps")
MASK = COSMOS["mask"]
SIGMA = np.sqrt((COSMOS["std1"] ** 2 + COSMOS["std2"] ** 2) / 2)


def noisy_shear(truth, seed):
    first, second = np.random.default_rng(seed).normal(size=(2, *truth.shape))
    noise = first * COSMOS["std1"] + 1j * second * COSMOS["std2"]
    return MASK * (np.asarray(lensing.Shear(truth.shape).forward(truth)) + noise)


def scores(truth, estimate):
    """The RMSE over the mask, and Pearson's r of the masked maps over the whole frame."""
    a, b = (np.asarray(x) - np.mean(MASK * np.asarray(x)) for x in (truth, estimate))
    correlation = np.corrcoef((MASK * truth).ravel(), (MASK * np.asarray(estimate)).ravel())
    return np.sqrt(np.mean((a - b)[MASK] ** 2)), correlation[0, 1]


def quality():
    gan, truth = uq.pretrained("lensing-gan"), MAPS["ktng_v2"]
    variance = lensing.power_spectrum(MASK.shape, PIXEL, MAPS["ktng_ell"], MAPS["ktng_cl"])
    methods = {
        "Kaiser-Squires": lambda obs: lensing.kaiser_squires(obs, ARCMIN).e,
        "Wiener": lambda obs: lensing.wiener(obs, variance),
        "reconstruct": lambda obs: uq.reconstruct(obs).image,
        "lensing-gan, mean of 64": lambda obs: gan.with_draws(64).mean(obs).image,
        "lensing-gan, trunk": lambda obs: gan.generator.trunk(obs).image,
    }
    observations = [lensing.observe(noisy_shear(truth, seed), SIGMA) for seed in range(10)]
    table = {}
    for name, method in methods.items():
        images, seconds = zip(
            *(timed(lambda o=o, m=method: m(o)) for o in observations), strict=True
        )
        rmse, r = np.mean([scores(truth, image) for image in images], axis=0)
        table[name] = {"rmse": rmse, "r": r, "first_s": seconds[0], "later_s": np.median(seconds)}
        print(name, table[name], flush=True)
    one = first_and_later(lambda: gan.with_draws(1)(jax.random.key(0), observations[0]))
    further = (table["lensing-gan, mean of 64"]["later_s"] - one["later_s"]) / 63
    return table | {"one draw": one, "each further draw_s": further}


def coverage(count=40):
    """One calibration, for the real shear, tried on fresh simulations and on kappaTNG."""
    shear = COSMOS["e1"] + 1j * COSMOS["e2"]
    result, seconds = timed(lambda: lensing.mass_map(shear, SIGMA, pixel=PIXEL))
    obs, calibrated = result.observation, result.calibrated
    assert obs.shape == MASK.shape  # its border is wide enough already

    def covered(seed, truth):
        keys = jax.random.split(jax.random.key(1000 + seed))
        bars, truth = calibrated(keys[0], obs.simulate(keys[1], truth)), calibrated.target(truth)
        inside = np.asarray(bars.score(truth) <= 1)[MASK]
        peaks = np.asarray(truth)[MASK] > 0.1
        return inside.mean(), inside[peaks].mean(), np.mean((bars.below + bars.above)[MASK])

    def tabulate(truths):
        rows = np.array([covered(*pair) for pair in enumerate(truths)])
        table = dict(zip(("covered", "on peaks", "width"), rows.mean(axis=0), strict=True))
        return table | {"error": rows[:, 0].std(ddof=1) / np.sqrt(len(rows))}

    modes = lensing.kaiser_squires(shear, 2 * ARCMIN)
    found = {
        "fresh": tabulate(lensing.matching_maps(jax.random.key(1), obs, PIXEL, count)),
        **{name: tabulate([MAPS[name]] * 4) for name in ("ktng_v2", "ktng_a")},
        "COSMOS": {
            "seconds": seconds,
            "notes": result.notes,
            "peak": {k: float(v.flat[result.image.argmax()]) for k, v in _bounds(result).items()},
            "E and B rms": [float(np.std(np.asarray(mode)[MASK])) for mode in modes],
        },
    }
    return found, result


def _bounds(result):
    fields = dataclasses.fields(result)[:3]
    return {field.name: getattr(result, field.name) for field in fields}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=("quality", "coverage"))
    parser.add_argument("--out", help="a folder for the map of COSMOS")
    options = parser.parse_args()
    if options.test == "quality":
        results = quality()
    else:
        results, cosmos = coverage()
        if options.out:
            cosmos.write(options.out)
    print(results)
    record(f"lensing-{options.test}", results)


if __name__ == "__main__":
    main()
