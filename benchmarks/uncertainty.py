"""Every kind of error bar on the same skies: coverage, calibrated width and time."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
from common import first_and_later, record
from restored import FLOOR, convolved
from rivals import rivals

import jaxuq as uq

SHAPE, CALIBRATION, TESTS = (128, 128), 64, 48
STEPS, DRAWS, DRAW_STEPS, NETWORK_DRAWS = 150, 16, 15, 8  # as in the main job
ARRAYS = {"vla": (uq.radio.vla_like(), 2, 12), "vlbi": (uq.radio.vlbi_like(0), 8, 120)}
KEY = jax.random.key(2028)


def instrument(layout, hours, samples):
    """With noise 1 and three pixels to the finest fringe, as the main job has; and its beam."""
    uvw = uq.radio.tracks(layout, frequency=1e9, declination=0.7, hours=hours, samples=samples)
    cell = 1 / (3 * np.hypot(uvw[:, 0], uvw[:, 1]).max())
    obs = uq.radio.Visibilities(uvw, np.ones(len(uvw)), 1 / len(uvw)).observe(SHAPE, cell)
    beam = uq.radio.Beam.fit(np.asarray(obs.residual(jnp.zeros(SHAPE))), cell)
    return obs, SimpleNamespace(
        restore=beam.convolution(SHAPE, cell), noise_gain=beam.noise_gain(cell)
    )


def methods(folder):
    def bootstrap(prior, steps, draw_steps):
        solver = lambda steps: uq.MAP(uq.Positive(prior), tolerance=0, max_steps=steps)
        return uq.Bootstrap(solver(steps), DRAWS, refine=solver(draw_steps))

    found = {
        "wavelet bootstrap": bootstrap(uq.WaveletPrior(), 400, 50),
        "multiscale bootstrap": bootstrap(uq.MultiscalePrior(), STEPS, DRAW_STEPS),
        "gunet bootstrap": uq.Bootstrap(uq.pretrained("radio-gunet"), NETWORK_DRAWS),
        **dict(rivals(folder)),
        **{name: uq.pretrained(name) for name in ("radio-quantiles", "radio-gan")},
    }
    for name, method in found.items():
        if isinstance(method, uq.GAN):
            found[name] = method.with_critic(None).with_draws(NETWORK_DRAWS)
    return found


def bars_of(result, beam, obs):
    """A method's raw interval, for pixels or, given a beam, for the restored image."""
    if not isinstance(result, uq.Draws):
        return convolved(result, beam.restore, obs.noise) if beam else result
    options = {"target": beam.restore, "floor": FLOOR / beam.noise_gain} if beam else {}
    return uq.Spread(None, **options).summarise(result, obs.noise)


def nominal(bars, method):
    """Widened to what would be 90% if the errors were Gaussian, so that all claim the same."""
    factors = {uq.ResidualHead: 2.061, uq.QuantileHead: 1, uq.SoftmaxHead: 1}
    factor = factors.get(type(getattr(method, "head", None)), 1.645)
    return uq.Interval(bars.center, factor * bars.below, factor * bars.above, bars.status)


def coverage(intervals, truths):
    """Means over images. A pixel is on source if it is truly over 10 times the noise."""
    rows = []
    for bars, truth in zip(intervals, map(np.asarray, truths), strict=True):
        lower, upper, source = np.asarray(bars.lower), np.asarray(bars.upper), truth > 10
        covered = ((lower <= truth) & (truth <= upper)) & bool(bars.status.ok)
        on_source = (covered[source].mean(), (upper - lower)[source].mean()) if source.any() else ()
        rows.append([covered.mean(), *(on_source or (np.nan, np.nan))])
    everywhere, on_source, width = np.transpose(rows)
    means = {"all": np.mean(everywhere), "on_source": np.nanmean(on_source)}
    return means | {"width": np.exp(np.nanmean(np.log(width)))}


def judge(method, results, skies, obs, beam):
    raw = [nominal(bars_of(result, beam, obs), method) for result in results]
    truths = [beam.restore(sky) if beam else sky for sky in skies]
    by_key = {jax.random.key_data(method_key(i)).tobytes(): bars for i, bars in enumerate(raw)}
    known = lambda key, _: by_key[jax.random.key_data(key).tobytes()]
    calibrated = uq.calibrate(
        KEY, known, obs, truths[:CALIBRATION], uq.RCPS(), simulate=lambda *_: obs
    )
    raw, truths = raw[CALIBRATION:], truths[CALIBRATION:]
    adjusted = [calibrated.adjustment(bars, obs.noise) for bars in raw]
    return {"before": coverage(raw, truths), "after": coverage(adjusted, truths)}


def method_key(index):
    """The key that `calibrate` gives the method for this image."""
    return jax.random.split(jax.random.fold_in(KEY, index))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where the rivals are kept; missing ones are trained")
    compared, table = methods(parser.parse_args().folder), {}
    keys = jax.random.split(jax.random.key(2029), (CALIBRATION + TESTS, 2))
    peaks = 10 ** np.random.default_rng(0).uniform(2, 4, len(keys))
    for array, settings in ARRAYS.items():
        measurements, beam = instrument(*settings)
        obs, table[array] = measurements.compress(KEY, draws=32), {}
        skies = [uq.radio.simulate_sky(key, SHAPE) for key in keys[:, 0]]
        skies = [sky * p / obs.normal(sky).max() for sky, p in zip(skies, peaks, strict=True)]
        pairs = zip(keys[:, 1], skies, strict=True)
        seen = [measurements.simulate(key, sky).anchor(obs, sky) for key, sky in pairs]
        for name, method in compared.items():
            row = first_and_later(lambda: method(KEY, seen[0]), 0.5)  # noqa: B023
            with ThreadPoolExecutor(2) as pool:
                run = lambda key, obs: jax.device_get(method(key, obs))  # noqa: B023
                results = list(pool.map(run, map(method_key, range(len(seen))), seen))
            pairs = zip(skies[CALIBRATION:], results[CALIBRATION:], strict=True)
            row["snr_db"] = np.mean([float(uq.metrics.snr(sky, r.center)) for sky, r in pairs])
            row["pixels"] = judge(method, results, skies, obs, None)
            row["restored"] = judge(method, results, skies, obs, beam)
            row["training"] = method.trained.card if hasattr(method, "trained") else None
            table[array][name] = row
            print(array, name, row, flush=True)
    record("uncertainty", table)


if __name__ == "__main__":
    main()
