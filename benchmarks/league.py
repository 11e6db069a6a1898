"""One method of each family on the same radio problems: cost, physics, fidelity and reliability.

Each method's scores are kept in FOLDER, so a run resumes. Delete a file to run that one again.
"""

import argparse
import json
import os
from pathlib import Path

import jax
import numpy as np
from common import RESULTS, record, snr, timed
from matplotlib.figure import Figure
from restored import convolved
from scipy import ndimage

import jaxuq as uq

KEY, LEVEL, BANDS = jax.random.key(7), 0.9, ("all pixels", "on source")
INJECTED = np.array([3, 6, 12, 30])  # times the noise, which is 1
MOVED = 12  # test skies that are also seen through another coverage
PICTURES = RESULTS if "JAXUQ_RESULTS" in os.environ else Path(__file__).parents[1] / "docs/images"


def instrument(size, declination, hours):
    uvw = uq.radio.tracks(
        uq.radio.vla_like(), frequency=5e9, declination=declination, hours=hours, samples=6
    )
    cell = 1 / (3 * np.hypot(uvw[:, 0], uvw[:, 1]).max())
    return uq.radio.Visibilities(uvw, np.zeros(len(uvw)), 1 / len(uvw)).observe((size, size), cell)


def skies(obs, restore, count):
    """With dirty peaks 100 to 3,000 times the noise, and faint points where they are emptiest."""
    rng, found, places = np.random.default_rng(0), [], []
    for key in jax.random.split(KEY, count):
        sky = np.array(uq.radio.simulate_sky(key, obs.shape))
        sky *= 10 ** rng.uniform(2, 3.5) / float(obs.normal(sky).max())
        places.append([])
        for flux in INJECTED:
            around = ndimage.maximum_filter(
                np.asarray(restore(sky)), 9, mode="constant", cval=np.inf
            )
            places[-1].append(
                np.unravel_index((around + 0.1 * rng.random(sky.shape)).argmin(), sky.shape)
            )
            sky[places[-1][-1]] += flux
        found.append(sky)
    return np.array(found), np.array(places)


@jax.jit
def empirical_variation(key, obs):
    """Short chains, as a long run on every sky would take hours. So their status is set aside."""
    tuned = uq.empirical_bayes(key, uq.Positive(uq.TotalVariation()), obs, steps=1200)
    chains = uq.SKROCK(tuned.prior, 16, thinning=8, max_thinning=16)(key, obs)
    return uq.Draws(chains.center, chains.images)


def methods():
    prior = uq.Positive(uq.MultiscalePrior())
    solve, refine = (uq.MAP(prior, tolerance=0, max_steps=steps) for steps in (150, 15))
    return {
        "Equivariant bootstrap": uq.Bootstrap(solve, 16, refine=refine),
        "Parametric bootstrap": uq.Bootstrap(solve, 16, (), refine=refine),
        "Local credible, ridge": uq.LocalCredible(uq.pretrained("radio-ridge"), 1, 1 - LEVEL),
        "Empirical-Bayes TV": empirical_variation,
        "Quantile network": uq.pretrained("radio-quantiles"),
        "GU-Net GAN": uq.pretrained("radio-gan").with_draws(8),
        "Diffusion": uq.Diffusion(uq.pretrained("radio-score"), 4, steps=150),
    }


def score(method, obs, moved, restore, truths, places, split):
    def run(obs, truths):
        compressed = obs.compress(KEY, draws=32)
        simulate = lambda key, sky: obs.simulate(key, sky).anchor(compressed, sky)
        cases = uq.Simulations(KEY, method, compressed, truths, simulate=simulate)
        return [*cases.map(lambda _, case: case)]

    cases, elsewhere = run(obs, truths), run(moved, truths[split : split + MOVED])
    snrs = lambda cases: np.array([snr(case.truth, case.result.center) for case in cases])
    tested, first = cases[split:], cases[0].obs
    row = {
        "seconds": timed(lambda: method(KEY, first))[1],
        "calls": uq.testing.operator_calls(lambda seen: method(KEY, seen), first),
        "failed": np.mean([not case.result.status.ok for case in cases]),
        "reduced_chi2": np.median([c.obs.chi2(c.result.center) / c.obs.dof for c in tested]),
        "snr_db": snrs(tested).mean(),
        "snr_moved_db": np.mean(snrs(elsewhere) - snrs(tested[:MOVED])),
    }
    bars = [restored_bars(case.result, restore, case.obs) for case in cases]
    return row | reliability(bars, np.array([*map(restore, truths)]), places[split:], split)


def restored_bars(result, restore, obs):
    """90% intervals for the restored image, as the method itself would give them."""
    if isinstance(result, uq.Interval):
        return convolved(result, restore, obs.noise)
    bars = uq.Spread(None, target=restore).summarise(result, obs.noise)
    return uq.Interval(bars.center, 1.645 * bars.below, 1.645 * bars.above)


def reliability(bars, truths, places, split):
    center, below, above = (
        np.array([getattr(b, n) for b in bars]) for n in ("center", "below", "above")
    )
    cases = lambda part, below, above: uq.Predictions(
        truths[part], center[part], (below, above), noise=1.0
    )
    train, test = np.s_[:split], np.s_[split:]
    calibration = cases(train, below[train], above[train])
    after = calibration.calibrate(uq.RCPS(1 - LEVEL))(center[test], (below[test], above[test]))
    reports = [
        uq.check_coverage(cases(test, *widths), LEVEL)
        for widths in ((below[test], above[test]), (after.below, after.above))
    ]
    row = {name: [report.curves[name].at(LEVEL) for report in reports] for name in BANDS}
    ball = uq.calibrate_ball(calibration, uq.RCPS(1 - LEVEL))
    inside = [ball(b).contains(truth) for b, truth in zip(bars[test], truths[test], strict=True)]
    row["ball"] = [reports[0].curves["ball"].at(LEVEL), np.mean(inside)]
    row["passes"] = [report.passes for report in reports]
    widths = zip(np.asarray(after.upper - after.lower), truths[test] > 10, strict=True)
    row["width"] = np.exp(np.mean([np.log(width[on].mean()) for width, on in widths]))
    detected = np.asarray(after.lower) > 0.5
    found = np.array([d[tuple(p.T)] for d, p in zip(detected, places, strict=True)])
    is_alone = (
        np.array([t[tuple(p.T)] for t, p in zip(truths[test], places, strict=True)])
        < INJECTED + 0.5
    )
    row["recovered"] = np.mean(found, axis=0, where=is_alone)
    row["false_per_1000"] = 1000 * detected[truths[test] < 0.5].mean()
    return row


def figure(table):
    plot = Figure(figsize=(10, 3.6), dpi=90, layout="constrained")
    gap, price = plot.subplots(1, 2)
    for index, (name, row) in enumerate(table.items()):
        before, after = 100 * np.array(row["on source"])
        gap.plot([before, after], [name] * 2, color=f"C{index}", marker="o", markevery=[1])
        gap.plot(before, name, "o", color=f"C{index}", markerfacecolor="white")
        price.loglog(row["seconds"], row["width"], "o", color=f"C{index}")
    gap.axvline(100 * LEVEL, color="0.6", linewidth=0.8)
    gap.set(xlabel="Covered on source (%), before (open) and after calibration")
    gap.invert_yaxis()
    price.set(xlabel="Seconds an image", ylabel="Calibrated width / noise")
    return plot


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--calibration", type=int, default=60)
    parser.add_argument("--test", type=int, default=100)
    options = parser.parse_args()
    obs, moved = instrument(options.size, 0.7, 2), instrument(options.size, 0.1, 0.5)
    point = np.zeros(obs.shape, np.float32)
    point[options.size // 2, options.size // 2] = 1
    restore = uq.radio.Beam.fit(np.asarray(obs.normal(point)), 1.0).convolution(obs.shape, 1.0)
    truths, places = skies(obs, restore, options.calibration + options.test)
    options.folder.mkdir(parents=True, exist_ok=True)
    table = {}
    for name, method in methods().items():
        file = options.folder / f"{name} {options.size} {options.calibration} {options.test}.json"
        if not file.exists():
            row = score(method, obs, moved, restore, truths, places, options.calibration)
            file.write_text(json.dumps(row, default=lambda value: np.asarray(value).tolist()))
        table[name] = json.loads(file.read_text())
        print(name, table[name], flush=True)
    record("league", table)
    figure(table).savefig(PICTURES / "league.png")


if __name__ == "__main__":
    main()
