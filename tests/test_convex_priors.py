"""The ridge, input-convex and total-variation priors, and the solvers that take them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from problems import KEY, blobs, direct, error, observe, random_points, ridge_prior
from scipy import integrate, optimize, signal

import jaxuq as uq
from jaxuq.core.arrays import place
from jaxuq.core.pytree import replace
from jaxuq.training import Crops, Through, train

SHAPE = 9, 10


def seen(shape=SHAPE, weight=1.0):
    return observe(uq.NUFFT(random_points(60), shape), blobs(shape), weight).compress()


def shaken(model, seed, size=0.5):
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda w: w + size * rng.standard_normal(w.shape, np.float32), model)


@pytest.mark.parametrize(("shape", "size"), [((8, 12), (3, 5)), ((5, 3), (7, 1))])
def test_the_ridge_potential_is_its_definition(shape, size):
    prior, x = ridge_prior(1, size), np.random.default_rng(0).normal(size=shape) / 3
    knots, total = np.asarray(prior.knots, float), 0
    for taps, values in zip(np.asarray(prior.filters), np.asarray(prior.spline), strict=True):
        for t in signal.correlate(2 * x, taps, "same").ravel():
            total += integrate.quad(np.interp, 0, t, (knots, values), points=knots)[0]
    assert prior.potential(x) == pytest.approx(3 / 2 * total, rel=1e-5)
    assert error(prior.gradient(x), jax.grad(prior.potential)(x)) < 1e-5
    assert prior.rescale(1e6).potential(x / 1e6) == pytest.approx(3 / 2 * total, rel=1e-5)


def test_a_clipped_spline_gives_the_huber_function():
    prior, x = uq.RidgePrior([[[1]]], [-0.5, 0.5], [[-0.5, 0.5]]), np.array([[0.2, -3.0]])
    assert prior.potential(x) == pytest.approx(0.2**2 / 2 + 0.5 * (3 - 0.25))


LEARNED = {"ridge": uq.LearnedRidge(KEY, 2), "network": uq.InputConvexNetwork(KEY, (3, 4, 2))}


@jax.jit
def hessian_and_bound(model, obs, x):
    prior = model.adapt(obs)
    return jax.jacfwd(prior.gradient)(x).reshape(x.size, -1), prior.curvature(x.shape).max()


@pytest.mark.parametrize("name", LEARNED)
@given(seed=st.integers(0, 1000), level=st.floats(-3, 1))
def test_any_weights_give_a_convex_prior_within_its_curvature(name, seed, level):
    x = 10**level * np.random.default_rng(seed).standard_normal(SHAPE, np.float32)
    hessian, bound = hessian_and_bound(shaken(LEARNED[name], seed), seen(), x)
    eigenvalues = np.linalg.eigvalsh(np.asarray(hessian, float))
    assert -1e-5 * bound <= eigenvalues[0] <= eigenvalues[-1] <= 1.05 * bound


def test_a_loaded_prior_has_the_structure_of_the_saved_one(tmp_path):
    uq.save(tmp_path / "prior", LEARNED["ridge"])
    assert jax.tree.all(jax.tree.map(np.array_equal, uq.load(tmp_path / "prior"), LEARNED["ridge"]))


def test_the_curvature_is_the_filters_power():
    prior = uq.RidgePrior(ridge_prior().filters, [-1, 1], [[-1, 1], [0, 4], [0, 0]], 3, 2)
    power = np.abs(np.fft.fft2(prior.filters, SHAPE)) ** 2
    assert error(prior.curvature(SHAPE), 6 * (power[0] + 2 * power[1])) < 1e-5


LOCAL = {
    "ridge": ridge_prior(),
    "variation": uq.TotalVariation(2.0),
    "haar": uq.WaveletPrior(np.array([1.0, 2, 3, 4]), order=1, levels=3),
    "db3": uq.WaveletPrior(2.0, order=3, levels=3),
}


@jax.jit
def both_ways(prior, x, corner, patches):
    inside = lambda patch: jax.lax.dynamic_slice(
        jnp.pad(place(patch, corner, x.shape), (0, 4)), corner, patch.shape
    )
    moved = lambda t: prior.potential(x + place(patches[0] + t * patches[1], corner, x.shape))
    value, slope = jax.value_and_grad(moved)(0.7)
    return prior.lines(x)(corner, *map(inside, patches))(0.7), (value - prior.potential(x), slope)


@pytest.mark.parametrize("name", LOCAL)
@settings(max_examples=40)
@given(row=st.integers(0, 74), column=st.integers(0, 37))
def test_a_local_change_is_that_of_the_whole_potential(name, row, column):
    rng = np.random.default_rng(row)
    x, patches = rng.normal(size=(75, 38)) / 10, rng.normal(size=(2, 3, 4))
    found, expected = both_ways(LOCAL[name], x, np.array([row, column]), patches)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=3e-3)


@pytest.mark.parametrize("solver", [None, uq.PrimalDual()], ids=["default", "primal-dual"])
def test_total_variation_draws_two_values_together(solver):
    method = lambda strength: uq.MAP(uq.TotalVariation(strength), solver, tolerance=1e-6)
    image = lambda strength: method(strength)(direct(np.array([0.0, 1.0]))).image
    np.testing.assert_allclose(image(0.2), [0.2, 0.8], atol=1e-4)
    np.testing.assert_allclose(image(0.9), [0.5, 0.5], atol=1e-4)
    assert jax.grad(lambda strength: image(strength)[0])(0.2) == pytest.approx(1, abs=1e-3)


def test_primal_dual_soft_thresholds():
    y = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
    prior = uq.WaveletPrior(0.5, order=2, levels=2)
    found = uq.MAP(prior, uq.PrimalDual(), tolerance=1e-6)(direct(y)).image
    assert error(found, prior.prox(y, 1)) < 1e-4


def test_total_variation_with_positivity_matches_a_general_optimiser():
    obs, prior = seen(), uq.TotalVariation(4.0)
    basis = np.eye(90, dtype=np.float32).reshape(-1, *SHAPE)
    normal = np.asarray(jax.vmap(obs.normal)(basis), float).reshape(90, 90) / obs.noise.item() ** 2
    dirty = np.asarray(obs.residual(0 * basis[0]), float).ravel() / obs.noise.item() ** 2
    steps = np.stack([np.diff(basis, axis=a, append=basis.take([-1], a)) for a in (1, 2)])
    steps = steps.reshape(2, 90, 90).astype(float)

    def objective(x):
        norms = np.sqrt(np.sum((differences := x @ steps) ** 2, axis=0) + 1e-10)
        gradient = normal @ x - dirty + 4 * np.einsum("aij,aj->i", steps, differences / norms)
        return x @ (normal @ x / 2 - dirty) + 4 * norms.sum(), gradient

    options = {"maxiter": 10_000, "maxfun": 10**5, "ftol": 1e-15}
    best = optimize.minimize(
        objective, dirty * 0, jac=True, bounds=[(0, None)] * 90, options=options
    )
    for solver in (uq.FISTA(), uq.PrimalDual()):
        found = uq.MAP(uq.Positive(prior), solver, tolerance=1e-5)(obs)
        assert found.status.ok and error(found.image.ravel(), best.x) < 1e-3


@pytest.mark.slow
def test_the_map_has_derivatives_in_the_ridge_priors_parameters():
    obs, prior = seen(), ridge_prior()
    rng = np.random.default_rng(0)
    loss = lambda prior: jnp.sum(uq.MAP(prior, tolerance=1e-6)(obs).image * blobs(SHAPE, 1))
    gradient = jax.grad(loss)(prior)
    for name, value in vars(prior).items():
        step = 3e-3 * rng.uniform(0.5, 1, value.shape).astype(np.float32) * value
        ahead, behind = (loss(replace(prior, **{name: value + s})) for s in (step, -step))
        expected = float(ahead - behind) / 2
        assert jnp.sum(getattr(gradient, name) * step) == pytest.approx(
            expected, rel=0.05, abs=5e-6
        )


@pytest.mark.full
@pytest.mark.parametrize("name", LEARNED)
def test_training_makes_a_better_denoiser(name):
    images = Crops([blobs((16, 16), seed) for seed in range(8)])
    examples = Through(images, direct(np.zeros((16, 16)), 0.2))
    run = train(KEY, LEARNED[name], examples, 100, batch=2, validation_size=8, progress=False)
    assert run.validation_loss[-1] < run.validation_loss[0] - 1  # dB
    assert uq.MAP(run.model)(examples(KEY)[0]).status.ok
    assert uq.MAP(run.model)(direct(blobs((16, 16)), 1e-4)).status.outside_range


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: uq.RidgePrior(np.ones((1, 2, 3)), [0, 1], [[0, 1]]), "odd sizes"),
        (lambda: uq.RidgePrior(np.ones((2, 3, 3)), [0, 1], [[0, 1]]), "a row for each"),
        (lambda: uq.RidgePrior(np.ones((1, 3, 3)), [1, 0], [[0, 1]]), "increase"),
        (lambda: uq.RidgePrior(np.ones((1, 3, 3)), [0, 1], [[1, 0]]), "not convex"),
        (lambda: uq.RidgePrior(np.ones((1, 3, 3)), [0, 1], [[0, np.nan]]), "NaN"),
        (lambda: ridge_prior(strength=-1), "strength"),
        (lambda: ridge_prior().potential(np.ones(4)), "2-D"),
        (lambda: LEARNED["ridge"].potential(np.ones(SHAPE)), "adapt"),
        (lambda: uq.TotalVariation(np.ones(2)), "single"),
        (lambda: uq.MAP(uq.TotalVariation(), uq.LBFGS()), "use FISTA"),
        (lambda: uq.MAP(ridge_prior(), uq.PrimalDual()), "use LBFGS"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
