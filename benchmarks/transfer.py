"""Train each kind of network on one coverage, then test it on others."""

import jax
import numpy as np
from common import record

import jaxuq as uq

SHAPE, TESTS, PEAK_TO_NOISE = (64, 64), 32, 300
KEY = jax.random.key(0)


def instrument(layout, hours, turn=0):
    """With noise 1, and its longest baseline at 0.9 of the grid's edge."""
    uvw = uq.radio.tracks(
        layout, frequency=1e9, declination=layout.latitude, hours=hours, samples=8
    )
    uv = (uvw[:, 0] + 1j * uvw[:, 1]) * np.exp(1j * np.radians(turn))
    points = 0.9 * np.pi * np.stack([uv.real, uv.imag], axis=1) / np.abs(uv).max()
    empty = np.zeros(len(points), np.complex64)
    return uq.Measurements(uq.NUFFT(points, SHAPE), empty, 1 / len(points)).compress(KEY)


def main():
    vla = uq.radio.vla_like()
    coverages = {
        "same": instrument(vla, 0.5),
        "turned by 30 degrees": instrument(vla, 0.5, 30),
        "8 hours": instrument(vla, 8),
        "meerkat": instrument(uq.radio.meerkat_like(0), 2),
        "vlbi": instrument(uq.radio.vlbi_like(0), 4),
    }
    examples = lambda obs: uq.training.Through(uq.radio.Skies(SHAPE), obs, (PEAK_TO_NOISE,) * 2)
    denoiser = uq.networks.UNetDenoiser(KEY, nonnegative=True)
    untrained = {  # steps in inverse proportion to their cost
        "unet": (uq.PostProcessing(KEY, nonnegative=True), 2400),
        "unrolled": (uq.UnrolledADMM(denoiser, 6), 600),
        "gunet": (uq.GUNet(KEY, passes=4, nonnegative=True), 600),
    }
    methods, minutes = {}, {}
    for name, (model, steps) in untrained.items():
        run = uq.training.train(KEY, model, examples(coverages["same"]), steps, batch=2)
        methods[name], minutes[name] = run.model, run.seconds / 60
    methods["wavelet"] = uq.MAP(uq.Positive(uq.WaveletPrior()))
    methods["pnp"] = uq.PnP(uq.pretrained("radio-denoiser"))

    table, draw = {}, jax.jit(lambda source, key: source(key))
    for coverage, obs in coverages.items():
        tests = [draw(examples(obs), key) for key in jax.random.split(jax.random.key(1), TESTS)]
        table[coverage] = {}
        for name, method in methods.items():
            found = [(seen, truth, method(seen).image) for seen, truth in tests]
            table[coverage][name] = {
                "snr_db": np.mean([float(uq.metrics.snr(truth, x)) for _, truth, x in found]),
                "reduced_chi2": np.median([float(o.chi2(x) / o.dof) for o, _, x in found]),
            }
        print(coverage, table[coverage], flush=True)
    record("transfer", {"training_minutes": minutes, "table": table})


if __name__ == "__main__":
    main()
