"""Train a GU-Net with error bars on real MRI or CT slices, and test it on other subjects.

This is research software. The weights stay in the folder that you give, and are not shipped.
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from common import arrays, record, snr, timed

import jaxuq as uq
from jaxuq import ct, mri
from jaxuq.training import Crops, Through, muon, train

SPLITS, ALPHA = 100, 0.1
STRENGTHS = 2.0 ** np.arange(-5, 2)


def mri_problem():
    """8 coils, a quarter of the lines, and noise of 1% of the white matter in each component."""
    data, shape = arrays("mri", "ixi_t1_128"), (128, 128)
    images = (data["images"] / data["p995"][:, None, None]).astype(np.float32)
    maps, mask = mri.simulate_maps(jax.random.key(0), shape), mri.equispaced_mask(shape)
    obs = mri.observe(np.ones(maps.shape, complex), mask, maps, 0.01, real=True)
    return obs, images, data["subject"], mri.SYMMETRIES


def ct_problem():
    """30 parallel views, with noise of 0.3% of the path through a 256-pixel width of water."""
    data, shape = arrays("ct", "tcga_256"), (256, 256)
    angles = np.arange(30) * np.pi / 30
    obs = ct.observe(np.ones((30, 364)), angles, shape, 0.75, axis=181.5)
    return obs, (data["images"] / 1024).astype(np.float32), data["subject"], ct.SYMMETRIES


# The problem, the share of subjects to train on, and the classical prior to beat.
INSTRUMENTS = {
    "mri": (mri_problem, 0.75, lambda s, obs: uq.WaveletPrior(s / obs.noise, order=4)),
    "ct": (ct_problem, 0.5, lambda s, obs: uq.TotalVariation(s / obs.noise)),
}
# Steps, passes, and the first and last learning rates.
STAGES = {
    "mri": ((1500, 3, 3e-3, 2e-3), (3000, 6, 2e-3, 0)),
    "ct": ((1500, 3, 3e-3, 2e-3), (1000, 6, 2e-3, 0)),
}


@uq.pytree
class Jittered:
    """The few slices that there are, moved and scaled in brightness."""

    crops: Crops

    def __call__(self, key):
        keys = jax.random.split(key, 4)
        image = uq.Shift(6)(keys[1], uq.Rotate(45.0)(keys[2], self.crops(keys[0])))
        return jax.nn.relu(image) * jnp.exp(0.1 * jax.random.normal(keys[3]))


def split(subjects, share):
    """Which images are for training. No subject is on both sides."""
    names = np.random.default_rng(0).permutation(np.unique(subjects))
    return np.isin(subjects, names[: round(share * len(names))])


def trained(name, obs, images, folder, length):
    path = folder / f"{name}-bars.jaxuq"
    if path.exists():
        return uq.load(path)
    seen = obs.compress(jax.random.key(1)) if obs.is_compressible else obs
    examples = Through(Jittered(Crops(images)), seen)
    model = uq.pretrained("radio-gunet").with_polish(0)  # it knows how to use gradients already

    def run(model, label, steps, *rates):
        steps = max(1, round(length * steps))
        options = {"batch": 1, "optimizer": muon(steps, *rates), "validation_size": 4}
        key = jax.random.key(steps)
        return train(
            key, model, examples, steps, folder=folder / f"{name}-{label}", **options
        ).model

    for steps, passes, *rates in STAGES[name]:
        model = run(model.with_passes(passes), passes, steps, *rates)
    bars = run(uq.LearnedBars(jax.random.key(2), model, uq.QuantileHead()), "bars", 500, 3e-3, 0)
    uq.save(path, bars)
    return bars


def simulated(obs, images, seed):
    """Each with noise of its own, and compressed where that is faster."""
    compressed = obs.compress(jax.random.key(seed), draws=8) if obs.is_compressible else None
    for index, image in enumerate(images):
        seen = obs.simulate(jax.random.fold_in(jax.random.key(seed), index), image)
        yield seen if compressed is None else seen.anchor(compressed, None)


def tuned(make, obs, images):
    """The MAP whose strength is best on some of the training slices."""
    solver = lambda s: uq.MAP(uq.Positive(make(s, obs)), tolerance=0, max_steps=300)
    pairs = list(zip(images, simulated(obs, images, 1), strict=True))
    quality = lambda s: np.mean([snr(x, solver(s)(seen).image) for x, seen in pairs])
    return solver(max(STRENGTHS, key=quality))


def over_splits(results, truths, subjects):
    """Calibrate on half the subjects and test on the rest, inside the object."""
    masks, rng = np.array([*map(mri.inside, truths)]), np.random.default_rng(0)
    scores = np.array([bars.score(truth) for bars, truth in zip(results, truths, strict=True)])
    widths = np.array(
        [np.mean((b.below + b.above)[m]) for b, m in zip(results, masks, strict=True)]
    )
    names, rows = np.unique(subjects), []
    for _ in range(SPLITS):
        used = np.isin(subjects, rng.permutation(names)[: -(len(names) // 3)])
        scale = uq.CRC(ALPHA)(scores[used], masks[used], subjects=subjects[used])
        covered = np.mean(scores <= scale, axis=(1, 2), where=masks)
        each = [covered[subjects == name].mean() for name in np.unique(subjects[~used])]
        rows.append((np.mean(each), scale * widths[~used].mean()))
    (covered, width), error = np.mean(rows, axis=0), np.std(rows, axis=0)[0] / np.sqrt(SPLITS)
    return {"covered": covered, "error": error, "width": width}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instrument", choices=INSTRUMENTS)
    parser.add_argument("folder", type=Path, help="for checkpoints and the model; a rerun resumes")
    parser.add_argument("--length", type=float, default=1.0, help="a factor on the training steps")
    options = parser.parse_args()
    problem, share, classical = INSTRUMENTS[options.instrument]
    obs, images, subjects, symmetries = problem()
    is_training = split(subjects, share)
    bars = trained(options.instrument, obs, images[is_training], options.folder, options.length)

    def bootstrap(solver, steps):
        refine = solver(max_steps=15, tolerance=0)
        sampler = uq.Bootstrap(solver(max_steps=steps, tolerance=0), 4, symmetries, refine=refine)
        return uq.Spread(sampler, floor=0.5)

    default, generic = uq.Positive(obs.prior), uq.pretrained("generic-denoiser")
    methods = {
        "GU-Net with quantile head": bars,
        "default": bootstrap(lambda **stop: uq.MAP(default, **stop), 100),
        "PnP(generic-denoiser)": bootstrap(lambda **stop: uq.PnP(generic, **stop), 60),
    }
    # One slice of each new subject is enough, and each is as likely to be any of them.
    order = np.random.default_rng(1).permutation(np.flatnonzero(~is_training))
    chosen = order[np.unique(subjects[order], return_index=True)[1]]
    truths, tests = images[chosen], list(simulated(obs, images[chosen], 2))
    mean_snr = lambda found: np.mean([snr(*pair) for pair in zip(truths, found, strict=True)])
    results = {"subjects": {"training": len(np.unique(subjects[is_training])), "test": len(chosen)}}
    rival = tuned(classical, obs, images[is_training][:: is_training.sum() // 3])
    results["classical, tuned"] = {"snr": mean_snr([rival(seen).image for seen in tests])}
    for name, method in methods.items():
        runs = [timed(lambda s=s, m=method: m(jax.random.key(3), s)) for s in tests]
        found = jax.device_get([run[0] for run in runs])
        results[name] = over_splits(found, truths, subjects[chosen])
        results[name] |= {"snr": mean_snr([b.center for b in found]), "seconds": runs[-1][1]}
        print(name, results[name], flush=True)
    print(results)
    record(f"medical-{options.instrument}", results)


if __name__ == "__main__":
    main()
