"""Every operator and method, under every transformation. The default run takes a sample."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from posteriors import Wiener
from problems import KEY, Dirty, blobs, error, observe, random_points, ridge_prior

import jaxuq as uq
from jaxuq import ct, lensing, mri, testing

SHAPES = [(15, 18), (17, 17)]


def difference(x, gain):
    return gain * jnp.stack([x, jnp.roll(x, 1, 0) - 1j * x])


OPERATORS = {
    "nufft": lambda shape: uq.NUFFT(random_points(400), shape),
    "precise nufft": lambda shape: uq.NUFFT(random_points(400), shape, eps=1e-8),
    "masked": lambda shape: uq.MaskedFourier(np.random.default_rng(0).random(shape) < 0.6),
    "linear": lambda shape: uq.Linear(difference, shape, jnp.asarray(1 + blobs(shape))),
    "w-stack": lambda shape: uq.WStack(random_points(400), np.linspace(-9, 5, 400), blobs(shape)),
    "attenuated": lambda shape: uq.Attenuated(OPERATORS["nufft"](shape), 0.5 + blobs(shape)),
    "shear": lensing.Shear,
    "coils": lambda shape: mri.Cartesian(coil_maps(shape), mri.random_mask(KEY, shape, 1.5)),
    "spiral": lambda shape: mri.NonCartesian(coil_maps(shape), random_points(200) / (2 * np.pi)),
    "parallel": lambda shape: ct.ParallelBeam(np.arange(20) * 0.157, shape, 20, axis=9.2),
    "fan": lambda shape: ct.FanBeam(np.arange(20) * 0.3, shape, 30, source=30, detector=45),
}
INSTRUMENTS = {
    "shear": (OPERATORS["shear"], uq.GaussianPrior()),
    "reduced shear": (lensing.ReducedShear, uq.GaussianPrior()),
    **{name: (OPERATORS[name], uq.EdgePrior()) for name in ("coils", "spiral", "parallel", "fan")},
}


def coil_maps(shape):
    return mri.simulate_maps(KEY, shape, 3)


def observation(form, shape):
    weight = np.random.default_rng(0).uniform(0.5, 2, 400)
    if form == "masked":
        return observe(OPERATORS["masked"](shape), blobs(shape), 400.0).compress(KEY)
    if form == "linear":
        return observe(OPERATORS["linear"](shape), blobs(shape), 30.0)
    obs = observe(OPERATORS["nufft"](shape), blobs(shape), weight, nonnegative=True)
    return obs.compress(KEY) if form == "compressed" else obs


def tight(prior, solver=None):
    return uq.MAP(prior, solver, tolerance=1e-5)


def bootstrap(**options):
    return uq.Bootstrap(tight(uq.Positive()), 4, **options)


def calibrated(obs):
    truths = [blobs(obs.shape, seed) for seed in range(12)]
    return uq.calibrate(KEY, uq.Spread(bootstrap()), obs, truths)


def inpainted(obs):
    mask = np.zeros(obs.shape, bool)
    mask[5:9, 6:9] = True
    verdict = uq.structure_test(uq.credible_region(tight(CONVEX), obs), mask)
    return uq.Estimate(verdict.surrogate, verdict.status)


def pixel_errors(obs):
    errors = uq.pixel_errors(uq.credible_region(tight(CONVEX), obs), order=2, levels=2)
    return uq.Estimate(errors.scales, errors.status)


VARIATION = uq.TotalVariation()
WAVELETS = uq.WaveletPrior(order=2, levels=2)
CONVEX = uq.MultiscalePrior(power=1.0)
RIDGE = ridge_prior()
# name: how to make it, whether it takes a key, and what it does not support
METHODS = {
    "default": (lambda obs: uq.reconstruct, False, ()),
    "gaussian": (lambda obs: tight(uq.GaussianPrior(0.1)), False, ("units",)),
    "multiscale": (lambda obs: tight(uq.Positive(CONVEX)), False, ()),
    "wavelet": (lambda obs: tight(WAVELETS), False, ()),
    "positive wavelet": (lambda obs: uq.MAP(uq.Positive(WAVELETS), tolerance=1e-4), False, ()),
    "forward-backward": (lambda obs: tight(WAVELETS, uq.ForwardBackward()), False, ()),
    "bootstrap": (lambda obs: bootstrap(transforms=[uq.Shelf(low=False), uq.Turn()]), True, ()),
    "refined": (lambda obs: bootstrap(refine=tight(uq.Positive())), True, ()),
    # The width of a flux has kinks where pixels reach zero, so finite differences need it linear.
    "spread": (lambda obs: uq.Spread(uq.Bootstrap(Dirty(), 4), target=jnp.sum), True, ()),
    "quantiles": (lambda obs: uq.Quantiles(bootstrap()), True, ()),
    "calibrated": (calibrated, True, ()),
    "admm": (lambda obs: uq.MAP(WAVELETS, uq.ADMM(), tolerance=1e-4), False, ()),
    "gunet": (lambda obs: uq.pretrained("radio-gunet"), False, ()),
    "unet": (lambda obs: uq.pretrained("radio-unet"), False, ()),
    "unrolled": (lambda obs: uq.pretrained("radio-unrolled"), False, ()),
    "gan": (lambda obs: uq.pretrained("radio-gan").with_draws(2), True, ()),
    "learned bars": (lambda obs: uq.pretrained("radio-quantiles"), True, ()),
    "plug-and-play": (lambda obs: uq.PnP(uq.pretrained("radio-denoiser")), False, ()),
    "ridge": (lambda obs: tight(RIDGE), False, ("units",)),
    "radio-ridge": (lambda obs: tight(uq.pretrained("radio-ridge")), False, ()),
    "input-convex": (lambda obs: tight(uq.InputConvexNetwork(KEY, (4, 4))), False, ()),
    "total variation": (lambda obs: uq.MAP(uq.Positive(VARIATION), tolerance=1e-4), False, ()),
    "primal-dual": (lambda obs: uq.MAP(VARIATION, uq.PrimalDual(), tolerance=1e-4), False, ()),
    "local ridge": (lambda obs: uq.LocalCredible(tight(RIDGE), 2), True, ("units",)),
    "local wavelet": (lambda obs: uq.LocalCredible(tight(WAVELETS), 1), True, ()),
    "structure": (lambda obs: inpainted, False, ()),
    "pixel errors": (lambda obs: pixel_errors, False, ("grad",)),  # they jump with the threshold
    "ula": (lambda obs: uq.ULA(uq.GaussianPrior(0.1), 8, thinning=30), True, ("units",)),
    "myula": (lambda obs: uq.MYULA(uq.Positive(WAVELETS), 8, step=1.0, thinning=400), True, ()),
    "skrock": (lambda obs: uq.SKROCK(uq.GaussianPrior(0.1), 8, quantiles=(0.5,)), True, ("units",)),
    "skrock variation": (lambda obs: uq.SKROCK(VARIATION, 8, step=20.0, thinning=40), True, ()),
    "mala": (lambda obs: uq.ProximalMALA(uq.GaussianPrior(0.1), 8), True, ("units", "grad")),
    "pnp-ula": (lambda obs: uq.PnPULA(Wiener(0.1), 8, thinning=60), True, ("units",)),
    "gaussian draws": (
        lambda obs: uq.GaussianPosterior(uq.GaussianPrior(0.1), 2),
        True,
        ("units",),
    ),
    "annealed": (lambda obs: uq.Diffusion(uq.pretrained("radio-score"), 1, steps=60), True, ()),
    **{
        kind.__name__: (
            lambda obs, kind=kind: uq.Diffusion(Wiener(0.1), 1, kind()),
            True,
            ("units",),
        )
        for kind in (uq.DPS, uq.MomentMatching, uq.SplitGibbs)
    },
}


# These share most of their code with another, and are slow to compile.
AKIN = {"forward-backward", "unrolled", "radio-ridge", "input-convex", "local wavelet", "structure"}
AKIN |= {"pixel errors", "ula", "myula", "skrock variation", "pnp-ula", "DPS", "SplitGibbs"}
QUICK = {"default", "wavelet", "bootstrap", "gunet"}  # the rest of the sample is slow


def method_cases():
    """The whole matrix. Most methods have one check outside `full`, which rotates."""
    settings = list(itertools.product(("compressed", "measurements"), SHAPES))
    for row, (name, (_, _, unsupported)) in enumerate(METHODS.items()):
        checks = [check for check in testing.METHOD_CHECKS if check not in unsupported]
        for column, (form, shape) in enumerate(settings):
            for index, check in enumerate(checks):
                sampled = column == row % 4 and index == row % len(checks) and name not in AKIN
                marks = [pytest.mark.slow] * (name not in QUICK) if sampled else [pytest.mark.full]
                label = f"{name}-{form}-{shape[0]}x{shape[1]}-{check}"
                yield pytest.param(name, form, shape, check, marks=marks, id=label)


@pytest.mark.parametrize(("name", "form", "shape", "check"), list(method_cases()))
def test_method(name, form, shape, check):
    make, takes_key, _ = METHODS[name]
    obs = observation(form, shape)
    testing.check_method(make(obs), obs, blobs(shape), takes_key=takes_key, checks=[check])


@pytest.mark.parametrize("shape", [SHAPES[0], pytest.param(SHAPES[1], marks=pytest.mark.full)])
@pytest.mark.parametrize("name", OPERATORS)
def test_operator(name, shape):
    testing.check_operator(OPERATORS[name](shape))


@pytest.mark.parametrize("name", OPERATORS)
def test_integer_pixels_do_not_wrap_around(name):
    operator, x = OPERATORS[name](SHAPES[0]), (200 * blobs(SHAPES[0])).clip(0, 255).astype("u1")
    assert error(operator.forward(x), operator.forward(x.astype(np.float32))) < 1e-5


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("form", ["measurements", "compressed", "masked", "linear"])
def test_observation(form, unit):
    testing.check_observation(observation(form, SHAPES[0]).rescale(unit))


def instrument_cases():
    for row, name in enumerate(INSTRUMENTS):
        for column, check in enumerate(testing.METHOD_CHECKS):
            mark = pytest.mark.slow if row == column in (1, 2) else pytest.mark.full
            yield pytest.param(name, check, marks=mark)


@pytest.mark.parametrize(("name", "check"), list(instrument_cases()))
def test_instrument(name, check):
    make, prior = INSTRUMENTS[name]
    truth = 0.1 * blobs(SHAPES[0])
    obs = observe(make(SHAPES[0]), truth, 1e4, prior=prior)
    truth = truth.astype(obs.dtype)
    testing.check_observation(obs)
    if obs.is_compressible:
        testing.check_observation(obs := obs.compress(KEY))
    testing.check_method(tight(prior), obs, truth, checks=[check])


@pytest.mark.full
@pytest.mark.parametrize("check", testing.METHOD_CHECKS)
def test_the_lensing_gan(check):
    truth = 0.1 * blobs(SHAPES[0])
    obs = observe(lensing.Shear(SHAPES[0]), truth, 1e3)
    method = uq.pretrained("lensing-gan").with_draws(2)
    testing.check_method(method, obs, truth, takes_key=True, checks=[check])


@pytest.mark.full
@pytest.mark.parametrize("name", INSTRUMENTS)
@pytest.mark.parametrize(
    "method",
    [
        uq.MAP(WAVELETS),
        uq.MAP(WAVELETS, uq.ADMM()),
        uq.MAP(VARIATION, uq.PrimalDual()),
        uq.MAP(CONVEX),
        uq.PnP(uq.pretrained("generic-denoiser")),
    ],
    ids=["fista", "admm", "primal-dual", "multiscale", "generic"],
)
def test_every_solver_takes_every_instrument(method, name):
    truth = 0.1 * blobs(SHAPES[0])
    obs = observe(INSTRUMENTS[name][0](SHAPES[0]), truth, 1e5)
    estimate = method(obs)
    estimate.status.check()
    assert error(estimate.image - estimate.image.mean(), truth - truth.mean()) < 0.3


@pytest.mark.full
@pytest.mark.parametrize("check", testing.METHOD_CHECKS)
def test_major_cycles(check):
    operator = uq.WStack(random_points(400), np.linspace(-1, 0.5, 400), blobs(SHAPES[0]))
    obs = observe(operator, blobs(SHAPES[0]), 1.0).compress(KEY)
    method = uq.MajorCycles(tight(CONVEX), passes=8, tolerance=1e-3)
    testing.check_method(method, obs, blobs(SHAPES[0]), checks=[check])


def test_both_forms_give_one_answer():
    raw, compressed = (observation(form, SHAPES[0]) for form in ("measurements", "compressed"))
    method = tight(uq.Positive(CONVEX))
    assert error(method(compressed).image, method(raw).image) < 1e-3


@uq.pytree
class Faulty:
    fault: str = uq.static()
    shape: tuple = uq.static(default=(6, 5))

    def forward(self, x):
        return jnp.fft.fft2(x + (self.fault == "linear"))

    def adjoint(self, y):
        image = 30 * jnp.fft.ifft2(y.conj() if self.fault == "adjoint" else y)
        return image if self.fault == "real" else image.real


@pytest.mark.parametrize("fault", ["linear", "adjoint", "real"])
def test_the_checks_catch_faulty_operators(fault):
    testing.check_adjoint(Faulty("none"))
    with pytest.raises(AssertionError, match=fault):
        testing.check_operator(Faulty(fault))


def test_the_checks_catch_faulty_methods():
    import jax

    obs, truth = observation("compressed", SHAPES[0]), blobs(SHAPES[0])
    dirty = lambda obs: obs.residual(jnp.zeros(obs.shape))
    faults = {
        "divided by": lambda obs: uq.Estimate(jnp.maximum(dirty(obs), 1e-3)),
        "gradient": lambda obs: uq.Estimate(jax.lax.stop_gradient(dirty(obs))),
        "status": lambda obs: uq.Estimate(dirty(obs), uq.Status(diverged=True)),
    }
    for message, method in faults.items():
        with pytest.raises(AssertionError, match=message):
            testing.check_method(method, obs, truth, checks=["units", "grad"])
