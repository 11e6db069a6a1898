"""What is timed. Each entry makes a function and its arguments from a problem."""

import tempfile
from pathlib import Path

import jax
import numpy as np
from astropy.table import Table

import jaxuq as uq

STEPS = {"tolerance": 0, "max_steps": 50}
CHAINS = {"draws": 8, "chains": 2, "thinning": 4, "max_thinning": 16}
model = uq.pretrained


def call(method, *arguments):
    return method(*arguments)


def there_and_back(operator, x):
    return (lambda operator, x: operator.adjoint(operator.forward(x))), operator, x


def solving(prior, solver=None):
    return lambda p: (call, uq.MAP(prior, solver, **STEPS), p.masked)


def drawing(method, obs="compressed"):
    return lambda p: (call, method(), p.key, getattr(p, obs))


def bootstrap():
    prior = uq.Positive(uq.MultiscalePrior())
    return uq.Bootstrap(uq.MAP(prior, **STEPS), 8, refine=uq.MAP(prior, tolerance=0, max_steps=15))


def diffusion(guidance):
    return drawing(lambda: uq.Diffusion(model("radio-score"), 1, guidance, steps=10), "masked")


def curved(p):
    rows, columns = np.ix_(*(np.linspace(-1, 1, n) for n in p.shape))
    return uq.WStack(p.points, np.sort(p.w), -(rows**2) - columns**2)


def fan(p):
    width = max(p.shape)
    distances = {"source": 2.0 * width, "detector": 3.0 * width, "spacing": 1.5}
    return uq.ct.FanBeam(2 * p.angles, p.shape, p.detectors, **distances)


def spiral(p):
    return uq.mri.NonCartesian(p.maps, p.points / (2 * np.pi))


# These run eagerly and under `jit`.
COMPILED = {
    "NUFFT": lambda p: there_and_back(p.radio.operator, p.sky),
    "WStack": lambda p: there_and_back(curved(p), p.sky),
    "MaskedFourier": lambda p: there_and_back(uq.MaskedFourier(p.mask), p.sky),
    "Blur": lambda p: there_and_back(uq.Blur.gaussian(2.0, p.shape), p.sky),
    "Inpainting": lambda p: there_and_back(uq.Inpainting(p.mask), p.sky),
    "lensing.Shear": lambda p: there_and_back(p.lensing.operator, p.sky),
    "mri.Cartesian": lambda p: there_and_back(p.mri.operator, p.phantom + 0j),
    "mri.NonCartesian": lambda p: there_and_back(spiral(p), p.phantom + 0j),
    "ct.ParallelBeam": lambda p: there_and_back(p.ct.operator, p.phantom),
    "ct.FanBeam": lambda p: there_and_back(fan(p), p.phantom),
    "compress": lambda p: (lambda obs, key: obs.compress(key, draws=8), p.radio, p.key),
    "Compressed.normal": lambda p: (lambda obs, x: obs.normal(x), p.compressed, p.sky),
    "reconstruct": lambda p: (uq.reconstruct, p.radio),
    "reconstruct, MRI": lambda p: (uq.reconstruct, p.mri),
    "reconstruct, CT": lambda p: (uq.reconstruct, p.ct),
    "reconstruct, lensing": lambda p: (uq.reconstruct, p.lensing),
    "MAP, multiscale": solving(uq.Positive(uq.MultiscalePrior())),
    "MAP, edges": solving(uq.EdgePrior()),
    "MAP, wavelets": solving(uq.WaveletPrior()),
    "MAP, total variation": solving(uq.TotalVariation()),
    "MAP, ADMM": solving(uq.WaveletPrior(), uq.ADMM()),
    "MAP, PrimalDual": solving(uq.TotalVariation(), uq.PrimalDual()),
    "MAP, radio-ridge": lambda p: solving(model("radio-ridge"))(p),
    "MAP, input-convex": lambda p: solving(uq.InputConvexNetwork(p.key))(p),
    "grad of MAP": lambda p: (
        jax.grad(lambda prior, obs: uq.MAP(prior, **STEPS)(obs).image.sum()),
        uq.MultiscalePrior(power=1.0),
        p.masked,
    ),
    "radio-denoiser": lambda p: (call, model("radio-denoiser"), p.noisy, 0.01),
    "PnP": lambda p: (call, uq.PnP(model("radio-denoiser"), uq.FISTA(), **STEPS), p.masked),
    "radio-unet": lambda p: (call, model("radio-unet"), p.compressed),
    "radio-unrolled": lambda p: (call, model("radio-unrolled"), p.compressed),
    "radio-gunet": lambda p: (call, model("radio-gunet"), p.compressed),
    "radio-quantiles": drawing(lambda: model("radio-quantiles")),
    "radio-gan": drawing(lambda: model("radio-gan").with_draws(4)),
    "lensing-gan": drawing(lambda: model("lensing-gan").with_draws(4), "lensing"),
    "Bootstrap, Spread": drawing(lambda: uq.Spread(bootstrap())),
    "GaussianPosterior": drawing(lambda: uq.GaussianPosterior(uq.GaussianPrior(0.01), 2), "masked"),
    "MYULA": drawing(lambda: uq.MYULA(uq.WaveletPrior(), **CHAINS), "masked"),
    "SKROCK": drawing(lambda: uq.SKROCK(uq.WaveletPrior(), stages=3, **CHAINS), "masked"),
    "ProximalMALA": drawing(lambda: uq.ProximalMALA(uq.WaveletPrior(), **CHAINS), "masked"),
    "PnPULA": drawing(lambda: uq.PnPULA(model("radio-denoiser"), **CHAINS), "masked"),
    "Diffusion": diffusion(uq.AnnealedLangevin()),
    "Diffusion, DPS": diffusion(uq.DPS()),
    "Diffusion, MomentMatching": diffusion(uq.MomentMatching()),
    "Diffusion, SplitGibbs": diffusion(uq.SplitGibbs()),
    "local_intervals": lambda p: (lambda region: uq.local_intervals(region, 16), p.region),
    "structure_test": lambda p: (uq.structure_test, p.region, p.sky > 0.5),
    "pixel_errors": lambda p: (uq.pixel_errors, p.region),
    "ct.fbp": lambda p: (uq.ct.fbp, p.ct),
    "lensing.kaiser_squires": lambda p: (uq.lensing.kaiser_squires, p.lensing.data),
    "lensing.halo_map": lambda p: (uq.lensing.halo_map, p.key, p.spectrum, 1e-4),
    "radio.simulate_sky": lambda p: (lambda key: uq.radio.simulate_sky(key, p.shape), p.key),
    "metrics.psnr": lambda p: (uq.metrics.psnr, p.sky, p.noisy),
    "metrics.ssim": lambda p: (uq.metrics.ssim, p.sky, p.noisy),
}
# deepinv's time for these is that of a step, times our operator calls.
BY_STEP = {"MAP, wavelets", "MAP, total variation", "PnP", "Diffusion, DPS"}
BY_STEP |= {"MYULA", "SKROCK", "PnPULA"}


def predictions(p):
    return uq.Predictions(p.skies, p.estimates, 0.005, noise=0.01)


def round_trip(value):
    with tempfile.TemporaryDirectory() as folder:
        uq.save(path := Path(folder) / "saved.jaxuq", value)
        return uq.load(path)


def training(p):
    crops = uq.training.Crops(p.skies, tuple(n // 4 + 8 for n in p.shape))
    examples = uq.training.Through(
        crops, uq.Measurements(uq.Blur.gaussian(1, crops.shape), None, 1e4)
    )
    train = lambda *given: uq.training.train(*given, 20, validation_size=2, progress=False).model
    return train, p.key, uq.GUNet(p.key), examples


def catalogue(p):
    count, rng = 10 * p.sky.size, np.random.default_rng(0)
    places = rng.random((2, count)) * np.array(p.shape)[:, None] / 60
    table = Table([*places, *rng.normal(0, 0.3, (2, count))], names=("ra", "dec", "e1", "e2"))
    return uq.lensing.bin_catalogue, table, "1arcmin"


def nested(p):
    corner = p.noisy[:8, : p.shape[1] // 32]
    obs = uq.Measurements(uq.Inpainting(np.ones(corner.shape, bool)), corner.ravel(), 1e4)
    return uq.evidence, p.key, uq.GaussianPrior(1e-3), obs


def tuning(key, obs):
    return jax.jit(uq.empirical_bayes, static_argnums=3)(key, uq.TotalVariation(), obs, 480)


def with_options(function, **options):
    return lambda *arguments: function(*arguments, **options)


# These have a loop on the host, so they run only eagerly.
ON_HOST = {
    "calibrate": lambda p: (
        uq.calibrate,
        p.key,
        model("radio-quantiles"),
        p.compressed,
        p.skies[:10],
    ),
    "Predictions.calibrate": lambda p: (uq.Predictions.calibrate, predictions(p)),
    "check_coverage": lambda p: (uq.check_coverage, predictions(p)),
    "calibrate_ball": lambda p: (uq.calibrate_ball, predictions(p)),
    "k_rcps": lambda p: (uq.k_rcps, predictions(p), uq.CRC(0.2)),
    "drift_test": lambda p: (uq.drift_test, p.key, p.compressed, p.skies[:4]),
    "empirical_bayes": lambda p: (tuning, p.key, p.masked),
    "evidence": nested,
    "training.train": training,
    "save, load": lambda p: (round_trip, p.compressed),
    "radio observe": lambda p: (p.vis.observe, p.shape, p.cell),
    "mri.observe": lambda p: (uq.mri.observe, np.asarray(p.mri.data)),
    "ct.observe": lambda p: (uq.ct.observe, p.sinogram, p.angles, p.shape),
    "lensing.bin_catalogue": catalogue,
    "image": lambda p: (uq.image, p.masked, p.skies[:12]),
    "lensing.mass_map": lambda p: (
        with_options(uq.lensing.mass_map, pixel="0.4arcmin", alpha=0.3),
        np.asarray(p.lensing.data),
        0.08,
    ),
    "mri.image": lambda p: (with_options(uq.mri.image, truths=p.phantoms[:9]), p.mri),
    "ct.image": lambda p: (with_options(uq.ct.image, truths=p.phantoms[:9]), p.ct),
}
