import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st

from jaxuq.radio.skies import simulate_sky
from jaxuq.radio.skies.primitives import Blobs, render, turbulence

SHAPE = (95, 128)


def skies(count, **settings):
    keys = jax.random.split(jax.random.key(0), count)
    return np.stack([simulate_sky(key, SHAPE, **settings) for key in keys])


def assert_valid(sky, shape):
    assert sky.shape == shape and sky.dtype == np.float32
    assert sky.min() >= 0 and sky.max() == 1


@pytest.fixture(scope="module")
def population():
    return skies(400)


@given(st.integers(0, 2**31 - 1), st.none() | st.floats(1, 1e12), st.none() | st.floats(1e-4, 2))
def test_any_sky_is_non_negative_with_unit_peak(seed, dynamic_range, extent):
    sky = simulate_sky(jax.random.key(seed), SHAPE, dynamic_range=dynamic_range, extent=extent)
    assert_valid(np.asarray(sky), SHAPE)


def test_keys_decide_the_sky(population):
    key = jax.random.split(jax.random.key(0), len(population))[7]
    np.testing.assert_array_equal(simulate_sky(key, SHAPE), population[7])
    assert len({sky.tobytes() for sky in population}) > 0.97 * len(population)
    for sky in population:
        assert_valid(sky, SHAPE)


def test_every_ratio_of_flux_to_peak_is_common(population):
    counts, _ = np.histogram(population.sum(axis=(1, 2)), [1, 3, 10, 30, 100, 300, np.inf])
    assert counts.min() > 0.05 * len(population)


def test_skies_range_from_empty_to_full_and_from_sharp_to_smooth(population):
    filled = (population > 1e-3).mean(axis=(1, 2))
    assert (filled < 0.05).mean() > 0.3 and (filled > 0.5).mean() > 0.05
    steepest = np.abs(np.diff(population, axis=1)).max(axis=(1, 2))
    assert (steepest > 0.95).mean() > 0.05 and (steepest < 0.4).mean() > 0.1


def test_the_peak_is_often_at_the_phase_centre_but_not_always(population):
    assert 0.05 < (population[:, SHAPE[0] // 2, SHAPE[1] // 2] == 1).mean() < 0.5


def test_extent_sets_the_size():
    def typical_size(extent):
        batch = skies(60, extent=extent, dynamic_range=1e3)
        return np.median(np.sqrt((batch > 1e-2).sum(axis=(1, 2))))

    assert typical_size(0.8) > 2.5 * typical_size(0.15)


def test_dynamic_range_sets_how_faint_the_components_are():
    def single_pixel_sources(dynamic_range):
        batch = skies(60, dynamic_range=dynamic_range, extent=0.1)
        inner = batch[:, 1:-1, 1:-1]
        around = [batch[:, 2:, 1:-1], batch[:, :-2, 1:-1], batch[:, 1:-1, 2:], batch[:, 1:-1, :-2]]
        return inner[inner > 1e3 * np.max(around, axis=0) + 1e-20]

    for dynamic_range in (1e2, 1e5):
        assert 0.5 < dynamic_range * np.quantile(single_pixel_sources(dynamic_range), 0.1) < 3


def test_batches_with_traced_settings_match_single_skies():
    keys = jax.random.split(jax.random.key(1), 12)
    ranges, extents = jnp.geomspace(10, 1e5, 12), jnp.linspace(0.1, 1, 12)
    draw = lambda key, high, size: simulate_sky(key, SHAPE, dynamic_range=high, extent=size)
    batch = jax.jit(jax.vmap(draw))(keys, ranges, extents)
    np.testing.assert_allclose(
        batch, list(map(draw, keys, ranges, extents, strict=True)), atol=2e-3
    )
    assert np.all(batch.max(axis=(1, 2)) == 1)


def test_devices_can_share_the_drawing():
    keys, specs = jax.random.split(jax.random.key(1)), jax.P("skies")
    draw = lambda keys: simulate_sky(keys[0], (16, 17))[None]
    mesh = jax.sharding.Mesh(jax.devices()[:2], "skies")
    shared = jax.shard_map(draw, mesh=mesh, in_specs=specs, out_specs=specs)
    assert jax.eval_shape(shared, keys).shape == (2, 16, 17)


def test_double_precision_mode_still_gives_float32():
    with jax.enable_x64():
        assert jax.eval_shape(lambda k: simulate_sky(k, (16, 17)), jax.random.key(0)).dtype == "f4"


@pytest.mark.full
@pytest.mark.parametrize("shape", [(8, 8), (16, 17), (16, 2048), (2048, 2048)])
def test_extreme_shapes(shape):
    for seed in range(2 if min(shape) > 100 else 100):
        assert_valid(np.asarray(simulate_sky(jax.random.PRNGKey(seed), shape)), shape)


def test_a_blob_has_its_flux_place_and_width():
    image = np.asarray(
        jax.jit(render, static_argnums=1)(Blobs(*np.float32([[20.3], [11], [2], [5]])), (31, 40))
    )
    rows, cols = np.indices(image.shape)
    moments = [np.average(m, weights=image) for m in (cols, rows, (rows - 11) ** 2)]
    np.testing.assert_allclose([image.sum() / (2 * np.pi), *moments], [5, 20.3, 11, 4], rtol=1e-4)


def test_turbulent_fields_are_uncorrelated_with_unit_variance():
    noise = np.random.default_rng(0).standard_normal((4, 200, 201), np.float32)
    fields = np.reshape(jax.jit(turbulence)(noise, 1.5, 0.5, 3.0), (4, -1))
    np.testing.assert_allclose(np.cov(fields), np.eye(4), atol=0.06)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"shape": 64}, "shape"),
        ({"shape": (64, 4)}, "shape"),
        ({"shape": (64, 64.5)}, "shape"),
        ({"dynamic_range": 0.01}, "dynamic_range"),
        ({"dynamic_range": np.nan}, "dynamic_range"),
        ({"extent": 0}, "extent"),
        ({"extent": 64}, "extent"),
        ({"extent": np.ones(3)}, "vmap"),
    ],
)
def test_bad_settings_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        simulate_sky(jax.random.key(0), **{"shape": SHAPE} | arguments)
