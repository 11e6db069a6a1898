import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from problems import KEY, Dirty, blobs, direct, error

import jaxuq as uq

TRANSFORMS = [uq.Shift(), uq.Shift(None), uq.Flip(), uq.Turn(), uq.Shelf(), uq.Shelf(5.0, False)]
apply = jax.jit(lambda t, key, x, inverse=False: t(key, x, inverse=inverse), static_argnums=3)


@given(st.sampled_from(TRANSFORMS), st.sampled_from([(9, 9), (8, 11)]), st.integers(0, 999))
def test_each_transform_undoes_itself(transform, shape, seed):
    x, key = blobs(shape), jax.random.key(seed)
    assert error(apply(transform, key, apply(transform, key, x), True), x) < 1e-5


@pytest.mark.parametrize(
    ("transform", "shape", "count"),
    [
        (uq.Flip(), (3, 4), 4),
        (uq.Turn(), (3, 3), 4),
        (uq.Turn(), (3, 4), 2),
        (uq.Shift(1), (4, 4), 9),
    ],
)
def test_every_symmetry_is_drawn(transform, shape, count):
    x = jnp.arange(np.prod(shape), dtype=float).reshape(shape)
    images = jax.vmap(lambda key: transform(key, x))(jax.random.split(KEY, 200))
    assert len(np.unique(images, axis=0)) == count


@pytest.mark.parametrize("shifts", [True, False])
def test_inpainting_has_the_known_error(shifts):
    shape, sigma, draws = (12, 12), 0.2, 1500
    mask = np.random.default_rng(0).random(shape) < 0.6
    obs = uq.Measurements(
        uq.Linear(jnp.multiply, shape, 1.0 * mask), blobs(shape) * mask, sigma**-2
    )
    zero_fill = lambda obs: uq.Estimate(obs.operator.adjoint(obs.data))
    sampler = uq.Bootstrap(zero_fill, draws, [uq.Shift(None)] if shifts else [])
    found = jax.jit(sampler.__call__)(KEY, obs)
    errors = np.sum((found.images - found.center) ** 2, axis=(1, 2))
    expected = mask.sum() * sigma**2 + shifts * (1 - mask.mean()) * np.sum(found.center**2)
    assert abs(errors.mean() - expected) < 4 * errors.std() / np.sqrt(draws)


def test_widths_of_a_gaussian():
    obs, sampler = direct(blobs((10, 10)), 0.5), uq.Bootstrap(Dirty(), 1000, [])
    run = jax.jit(lambda method: method(KEY, obs))
    assert run(uq.Spread(sampler, floor=0)).above.mean() == pytest.approx(0.5, rel=0.01)
    bars = run(uq.Quantiles(sampler, 0.1, floor=0))
    assert (bars.upper - bars.lower).mean() == pytest.approx(2 * 1.645 * 0.5, rel=0.015)
    flux = run(uq.Spread(sampler, target=jnp.sum, floor=0))
    assert flux.center == pytest.approx(blobs((10, 10)).sum(), rel=1e-5)
    assert flux.below == pytest.approx(0.5 * 10, rel=4 / np.sqrt(2000))


def test_identical_draws_get_the_floor():
    empty = lambda obs: uq.Estimate(jnp.zeros(obs.shape))
    bars = uq.Spread(uq.Bootstrap(empty, 2), floor=0.25)(KEY, direct(blobs((5, 5)), 2.0))
    np.testing.assert_allclose(bars.upper, 0.5, rtol=1e-6)


def test_a_failed_draw_reaches_the_interval():
    failing = lambda obs, start: uq.Estimate(start, uq.Status(step_limit=True))
    bars = uq.Spread(uq.Bootstrap(Dirty(), 2, refine=failing))(KEY, direct(blobs((5, 5))))
    assert bars.status.step_limit
    assert not bars.status.ok


def test_scores():
    bars = uq.Interval(jnp.zeros(5), jnp.array([2.0, 2, 0, 0, 1]), jnp.full(5, 4.0))
    truth = jnp.array([-1, 1, 0, -1, jnp.nan])
    np.testing.assert_array_equal(bars.score(truth), [0.5, 0.25, 0, np.inf, np.inf])
