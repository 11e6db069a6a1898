import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import KEY, blobs, dft_matrix, direct, error, observe, random_points

import jaxuq as uq

SHAPE, POINTS = (7, 11), random_points(60) / 2
WEIGHT = np.random.default_rng(1).uniform(0.2, 3, 60)
MATRIX, X = dft_matrix(POINTS, SHAPE), blobs(SHAPE)
NORMAL = ((MATRIX.conj().T * WEIGHT) @ MATRIX).real / WEIGHT.sum()


@pytest.fixture(scope="module")
def obs():
    return observe(uq.NUFFT(POINTS, SHAPE), X, WEIGHT)


@pytest.mark.parametrize("form", ["raw", "compressed", "anchored"])
def test_each_form_matches_dense_algebra(obs, form):
    seen = {"raw": obs, "compressed": obs.compress(), "anchored": obs.compress(anchor=X)}[form]
    x = blobs(SHAPE, 1)
    misfit = np.asarray(obs.data) - MATRIX @ x.ravel()
    assert seen.dof == 120
    assert error(seen.noise, WEIGHT.sum() ** -0.5) < 1e-6
    assert error(seen.chi2(x), WEIGHT @ np.abs(misfit) ** 2) < 1e-4
    assert error(seen.normal(x).ravel(), NORMAL @ x.ravel()) < 1e-4
    dirty = (WEIGHT * misfit @ MATRIX.conj()).real / WEIGHT.sum()
    assert error(seen.residual(x).ravel(), dirty) < 1e-4
    waves = np.kron(*(np.fft.fft(np.eye(n), norm="ortho") for n in SHAPE))
    assert error(seen.spectrum().ravel(), np.diag(waves @ NORMAL @ waves.conj().T)) < 1e-4


@pytest.mark.parametrize("shape", [(9,), (5, 6), (3, 4, 5)])
def test_compression_in_any_number_of_dimensions(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    operators = uq.NUFFT(random_points(30, len(shape)), shape), uq.MaskedFourier(x > 0)
    for raw in (observe(operator, x, 2.0) for operator in operators):
        assert error(raw.compress().normal(x), raw.normal(x)) < 1e-4


def test_an_anchor_keeps_chi2_at_a_dynamic_range_of_20000():
    shape, points = (64, 64), random_points(2400)
    truth, weight = np.zeros(shape, np.float32), 2e4**2 / 2400
    truth[10, 50] = 1
    raw = observe(uq.NUFFT(points, shape), truth, weight)
    x = truth + np.float32(1e-6) * blobs(shape)
    exact = weight * np.sum(
        np.abs(np.asarray(raw.data) - dft_matrix(points, shape) @ x.ravel()) ** 2
    )
    assert abs(raw.compress(anchor=truth).chi2(x) - exact) < 0.05
    assert abs(raw.anchor(raw.compress(), truth).chi2(x) - exact) < 0.05


@pytest.mark.parametrize("compress", [False, True])
def test_simulated_noise_has_the_exact_law(obs, compress):
    def draw(key):
        bank_key, key = jax.random.split(key)
        first = (obs.compress(bank_key, draws=3) if compress else obs).simulate(key, X)
        second = first.simulate(jax.random.fold_in(key, 1), X)
        return first.residual(X).ravel() / obs.noise, first.chi2(X), second.chi2(X)

    n = 600
    dirty, chi2, next_chi2 = jax.lax.map(draw, jax.random.split(KEY, n))
    assert np.abs(np.cov(dirty.T) - NORMAL).max() < 5 * np.sqrt(2 / n)
    assert abs(chi2.mean() - 120) < 4 * np.sqrt(240 / n)
    assert abs(chi2.var() / 240 - 1) < 4 * np.sqrt(2 / n)
    assert abs(np.corrcoef(chi2, next_chi2)[0, 1]) < 4 / np.sqrt(n)


def test_a_simulation_belongs_to_real_data(obs):
    """Its chi2 at the best fit has the degrees of freedom that the fit leaves."""
    tall = observe(uq.NUFFT(random_points(60), (3, 3)), np.ones((3, 3)), WEIGHT)
    seen = tall.compress(KEY, draws=200)
    normal = jax.jacobian(seen.normal)(jnp.zeros((3, 3))).reshape(9, 9)

    def least_chi2(key):
        one = seen.simulate(key, jnp.zeros((3, 3)))
        best = jnp.linalg.solve(normal, one.residual(jnp.zeros((3, 3))).ravel())
        return one.chi2(best.reshape(3, 3))

    chi2 = jax.vmap(least_chi2)(jax.random.split(KEY, 400))
    assert abs(chi2.mean() - 111) < 4 * np.sqrt(222 / 200 + 222 / 400)


def test_old_style_keys_and_integer_anchors(obs):
    seen = obs.compress(jax.random.PRNGKey(0), anchor=np.ones(SHAPE, int))
    expected = obs.compress(KEY).simulate(KEY, X)
    assert error(seen.simulate(jax.random.PRNGKey(0), X).residual(X), expected.residual(X)) < 1e-6


def test_a_spent_or_missing_bank_is_not_silent(obs):
    seen = obs.compress(KEY, draws=2).simulate(KEY, X).simulate(jax.random.key(1), X)
    assert np.isfinite(seen.chi2(X))
    assert np.isnan(seen.simulate(jax.random.key(2), X).chi2(X))
    with pytest.raises(ValueError, match="key"):
        obs.compress().simulate(KEY, X)


def test_compress_is_differentiable_in_data_weights_and_points(obs):
    def chi2(compress, data, weight, points):
        seen = uq.Measurements(uq.NUFFT(points, SHAPE), data, weight)
        return (seen.compress(anchor=X) if compress else seen).chi2(blobs(SHAPE, 1))

    gradient = jax.jit(jax.grad(chi2, (1, 2, 3)), static_argnums=0)
    found, expected = (gradient(form, obs.data, WEIGHT, POINTS) for form in (True, False))
    assert max(map(error, found, expected, strict=True)) < 1e-3


def test_padding_with_zero_weight_changes_nothing(obs):
    operator = uq.NUFFT(np.r_[POINTS, np.zeros((4, 2))], SHAPE)
    padded = uq.Measurements(operator, np.r_[obs.data, [np.nan] * 4], np.r_[WEIGHT, [0] * 4])
    assert padded.dof == obs.dof
    assert error(padded.chi2(X), obs.chi2(X)) < 1e-5
    assert abs(padded.compress(KEY).simulate(KEY, X).chi2(X) - 120) < 4 * np.sqrt(240)


@pytest.mark.parametrize("unit", [1e-28, 1e32])
def test_extreme_units(obs, unit):
    data = np.asarray(obs.data, complex) * unit
    scaled = uq.Measurements(obs.operator, data, WEIGHT / unit**2)
    assert error(float(scaled.noise) / unit, obs.noise) < 1e-6
    assert error(scaled.compress().chi2(X * np.float32(unit)), obs.chi2(X)) < 1e-2


def test_noise_of_a_plain_function():
    assert direct(X, sigma=0.3).noise == pytest.approx(0.3)
    assert direct(X).dof == X.size


@pytest.mark.parametrize(
    ("data", "weight", "message"),
    [
        (np.ones(59), 1, "shape"),
        (np.ones(60), np.ones(3), "broadcast"),
        (np.ones(60), -1, "negative"),
        (np.ones(60), np.inf, "finite"),
        (np.ones(60), 0, "zero"),
        (np.full(60, np.nan), 1, "NaN"),
    ],
)
def test_bad_input_is_named(obs, data, weight, message):
    with pytest.raises(ValueError, match=message):
        uq.Measurements(obs.operator, data, weight)


def test_only_fourier_operators_compress():
    with pytest.raises(ValueError, match="Fourier"):
        direct(X).compress()
