import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import blobs, dft_matrix, direct, error, observe, random_points
from scipy import optimize

import jaxuq as uq
from jaxuq.reconstructors.operator_norm import operator_norm

SHAPE, POINTS, WEIGHT = (8, 9), random_points(70), 3.0
MATRIX = dft_matrix(POINTS, SHAPE)
REAL = np.sqrt(WEIGHT) * np.r_[MATRIX.real, MATRIX.imag]
SOLVERS = pytest.mark.parametrize(
    "solver", [uq.LBFGS(), uq.FISTA(), uq.ForwardBackward()], ids=repr
)


@pytest.fixture(scope="module")
def obs():
    return observe(uq.NUFFT(POINTS, SHAPE), blobs(SHAPE) - 0.3, WEIGHT)


def whitened(obs):
    return np.sqrt(WEIGHT) * np.r_[obs.data.real, obs.data.imag]


@uq.pytree
class L1:
    """A user's own prior."""

    strength: float

    def potential(self, x):
        return self.strength * jnp.abs(x).sum()

    def prox(self, x, step):
        return x - jnp.clip(x, -step * self.strength, step * self.strength)

    def adapt(self, obs):
        return self

    def rescale(self, s):
        return L1(self.strength * s)


@pytest.mark.parametrize("solver", [uq.FISTA(), uq.ForwardBackward()], ids=repr)
def test_direct_data_give_the_soft_threshold(solver):
    y = np.linspace(-3, 3, 13)
    found = uq.MAP(L1(0.7), solver, tolerance=1e-5)(direct(y)).image
    assert error(found, np.sign(y) * np.maximum(abs(y) - 0.7, 0)) < 1e-4


def test_toy_gaussian():
    found = uq.MAP(uq.GaussianPrior(1.0))(direct(np.ones((2, 3)), 0.5)).image
    np.testing.assert_allclose(found, 0.8, rtol=1e-5)


@SOLVERS
def test_a_power_spectrum_gives_the_posterior_mean(obs, solver):
    power = np.random.default_rng(0).uniform(0.005, 0.05, SHAPE)
    waves = np.kron(*(np.fft.fft(np.eye(n), norm="ortho") for n in SHAPE))
    precision = (waves.conj().T / power.ravel() @ waves).real
    mean = np.linalg.solve(REAL.T @ REAL + precision, REAL.T @ whitened(obs))
    estimate = uq.MAP(uq.GaussianPrior(power), solver)(obs.compress())
    assert estimate.status.ok
    assert error(estimate.image.ravel(), mean) < 1e-3


@SOLVERS
def test_positivity_gives_non_negative_least_squares(obs, solver):
    found = uq.MAP(uq.Positive(), solver, tolerance=1e-5)(obs.compress()).image
    assert error(found.ravel(), optimize.nnls(REAL, whitened(obs))[0]) < 1e-3


def test_wavelets_with_positivity_match_a_quadratic_programme():
    y = np.random.default_rng(3).normal(0.5, 1, 4)
    haar = np.array([[1, 1, 0, 0], [1, -1, 0, 0], [0, 0, 1, 1], [0, 0, 1, -1]]) / np.sqrt(2)
    cost = lambda v: np.sum((v[:4] - y) ** 2) / 2 + 0.4 * v[4:].sum()
    bounded = optimize.LinearConstraint(np.block([[haar, np.eye(4)], [-haar, np.eye(4)]]), 0)
    best = optimize.minimize(
        cost, np.ones(8), bounds=[(0, None)] * 8, constraints=bounded, tol=1e-12
    )
    found = uq.MAP(uq.Positive(uq.WaveletPrior(0.4, 1, 1)), tolerance=1e-6)(direct(y)).image
    assert error(found, best.x[:4]) < 1e-3


def test_multiscale_map_matches_scipy(obs):
    seen = obs.compress()
    prior = uq.MultiscalePrior(power=1.0).adapt(seen)
    cost = jax.jit(jax.value_and_grad(lambda x: seen.chi2(x) / 2 + prior.potential(x)))
    flat = lambda x: [np.asarray(v, float).ravel() for v in cost(x.reshape(SHAPE))]
    best = optimize.minimize(flat, np.zeros(72), jac=True, bounds=[(0, None)] * 72, tol=1e-12)
    assert error(uq.MAP(uq.Positive(prior))(seen).image.ravel(), best.x) < 5e-3


def test_the_step_size_bounds_the_operator_norm(obs):
    exact = np.linalg.norm(REAL, 2) ** 2 * obs.noise**2
    assert exact <= operator_norm(obs) <= 1.03 * exact
    assert operator_norm(direct(np.ones(3))) == pytest.approx(1.02, rel=1e-3)


@pytest.mark.parametrize("solver", [uq.LBFGS(), uq.FISTA()], ids=repr)
def test_gradients_in_data_coordinates_and_prior_match_the_closed_form(obs, solver):
    pixels = np.indices(SHAPE).reshape(2, -1) - np.array(SHAPE)[:, None] // 2
    probe = blobs(SHAPE, 1).ravel()

    def closed(data, points, variance):
        matrix = jnp.exp(-1j * points @ pixels)
        normal = WEIGHT * (matrix.conj().T @ matrix).real + jnp.eye(72) / variance
        return probe @ jnp.linalg.solve(normal, WEIGHT * (data @ matrix.conj()).real)

    def solved(data, points, variance):
        seen = uq.Measurements(uq.NUFFT(points, SHAPE), data, WEIGHT).compress()
        return (
            probe @ uq.MAP(uq.GaussianPrior(variance), solver, tolerance=1e-5)(seen).image.ravel()
        )

    with jax.default_matmul_precision("highest"):
        found, expected = (
            jax.jit(jax.grad(f, (0, 1, 2)))(obs.data, POINTS, 0.02) for f in (solved, closed)
        )
    assert max(map(error, found, expected, strict=True)) < 2e-3


@pytest.mark.parametrize(
    "prior", [uq.MultiscalePrior(), uq.WaveletPrior(order=2)], ids=["multiscale", "wavelet"]
)
def test_it_converges_at_a_dynamic_range_of_10000(prior):
    shape, rng = (48, 48), np.random.default_rng(0)
    truth = 2e-3 * blobs(shape, 2)
    truth[12, 35] = 1
    points = rng.normal(0, 1.1, (900, 2)).clip(-3, 3)
    seen = observe(uq.NUFFT(points, shape), truth, 1e8 / 900).compress()
    estimate = uq.MAP(uq.Positive(prior))(seen)
    limit = uq.MAP(uq.Positive(prior), tolerance=0, max_steps=10_000)(seen).image
    assert estimate.status.ok
    assert np.abs(estimate.image - limit).sum() < 0.01 * limit.sum()
    assert estimate.image.sum() == pytest.approx(truth.sum(), rel=0.02)
    faint = blobs(shape, 2) > 0.3
    assert error(estimate.image[faint], truth[faint]) < 0.15


def test_reconstruct_keeps_a_signed_image_signed(obs):
    truth = blobs(SHAPE) - 1
    assert truth.min() < -0.5
    assert error(uq.reconstruct(observe(obs.operator, truth, 1e3)).image, truth) < 0.03


def test_no_signal_gives_an_empty_image(obs):
    estimate = uq.MAP(uq.Positive())(uq.Measurements(obs.operator, np.zeros(70), 1.0).compress())
    assert estimate.status.ok
    assert not estimate.image.any()


@SOLVERS
def test_failures_are_reported(obs, solver):
    seen = obs.compress()
    short = uq.MAP(uq.Positive(), solver, max_steps=2)(seen).status
    assert short.step_limit
    with pytest.raises(uq.MethodFailed, match="max_steps"):
        short.check()
    assert uq.MAP(uq.Positive(), solver, tolerance=0, max_steps=2)(seen).status.ok
    assert not uq.MAP(uq.Positive(), solver)(seen.rescale(np.float32(np.nan))).status.ok


def test_new_data_coverage_and_strength_do_not_recompile():
    chex.clear_trace_counter()
    run = jax.jit(chex.assert_max_traces(lambda method, obs: method(obs).image, 1))
    images = [
        run(
            uq.MAP(L1(1.0 + i)),
            observe(uq.NUFFT(random_points(70, seed=i), SHAPE), blobs(SHAPE), 9),
        )
        for i in range(2)
    ]
    assert error(*images) > 0


def test_a_solver_that_cannot_do_it_is_refused():
    with pytest.raises(TypeError, match="smooth"):
        uq.MAP(uq.WaveletPrior(), uq.LBFGS())
    with pytest.raises(TypeError, match="neither"):
        uq.MAP("wavelets")
