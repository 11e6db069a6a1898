import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from problems import blobs, dft_matrix, error, random_points

import jaxuq as uq
from jaxuq.operators.gridding import Gridder

SHAPE, POINTS = (9, 12), random_points(40)
X = blobs(SHAPE)


def dense(x, points):
    pixels = np.indices(SHAPE).reshape(2, -1) - np.array(SHAPE)[:, None] // 2
    phase = jnp.matmul(points, pixels.astype(float), precision="highest")
    return jnp.matmul(jnp.exp(-1j * phase), x.ravel(), precision="highest")


def fast(x, points):
    return uq.NUFFT(points, SHAPE).forward(x)


def loss(forward):
    return lambda x, points: jnp.sum(jnp.abs(forward(x, points) - 1j) ** 2)


@settings(max_examples=8)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=3), st.integers(0, 99))
def test_nufft_and_its_fallback_match_a_direct_dft(shape, seed):
    shape, rng = tuple(shape), np.random.default_rng(seed)
    points = random_points(50, len(shape), seed)
    x, y = rng.normal(size=shape), rng.normal(size=(50, 2)) @ [1, 1j]
    matrix, operator = dft_matrix(points, shape), uq.NUFFT(points, shape)
    assert error(operator.forward(x), matrix @ x.ravel()) < 1e-4
    assert error(operator.adjoint(y).ravel(), (y @ matrix.conj()).real) < 1e-4

    @jax.jit
    def fallback(points, x, y):
        gridder = Gridder(points, shape, 2e-5)
        return gridder.to_points(x + 0j), gridder.to_image(y)

    forward, transposed = fallback(points, x, y)
    assert error(forward, matrix @ x.ravel()) < 1e-4
    assert error(transposed.ravel(), y @ matrix) < 1e-4


@pytest.mark.parametrize(("size", "eps"), [(256, 2e-5), (2048, 2e-5), (256, 1e-8)])
def test_wide_images_keep_their_accuracy_in_float32(size, eps):
    points, x = random_points(200), np.zeros((size, size), np.float32)
    x[0, 3] = 1  # a corner is the worst place for rounded coordinates
    exact = np.exp(-1j * points @ (np.array([0, 3]) - size // 2))
    found = uq.NUFFT(points, x.shape, eps).forward(x)
    assert found.dtype == np.complex64
    assert not jax.config.jax_enable_x64
    assert error(found, exact) < max(3 * eps, 1e-7)


def test_float64_programs_get_float64():
    with jax.enable_x64():
        found = uq.NUFFT(POINTS, SHAPE, eps=1e-12).forward(X.astype(float))
        assert error(found, dft_matrix(POINTS, SHAPE) @ X.ravel()) < 1e-11


BATCH = np.stack([X, X[::-1]]), np.stack([POINTS, POINTS / 2])
TRANSFORMED = {
    "gradients": lambda f: jax.grad(loss(f), (0, 1))(X, POINTS),
    "forward mode": lambda f: jax.jvp(f, (X, POINTS), (X[::-1], POINTS[::-1]))[1],
    "hessian": lambda f: jax.hessian(loss(f), 1)(X, POINTS),
    "mixed derivative": lambda f: jax.jacfwd(jax.grad(loss(f)), 1)(X, POINTS),
    "images": lambda f: jax.vmap(f, (2, None))(np.moveaxis(BATCH[0], 0, 2), POINTS),
    "points": lambda f: jax.vmap(f, (None, 0))(X, BATCH[1]),
    "nested": lambda f: jax.vmap(jax.vmap(f, (0, None)), (None, 0))(*BATCH),
    "batched gradients": lambda f: jax.vmap(jax.grad(loss(f), (0, 1)))(*BATCH),
    "checkpoint": lambda f: jax.grad(jax.checkpoint(loss(f)))(X, POINTS),
}


@pytest.mark.parametrize("name", TRANSFORMED)
def test_transformations_match_those_of_a_dense_dft(name):
    found, expected = (jax.jit(lambda f=f: TRANSFORMED[name](f))() for f in (fast, dense))
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert error(a, b) < 2e-4


def test_gradients_with_the_image_replicated_and_the_points_sharded():
    mesh = jax.sharding.Mesh(jax.devices()[:2], "points")
    local = lambda x, points: jax.lax.psum(loss(fast)(x, points), "points")
    sharded = jax.shard_map(
        local, mesh=mesh, in_specs=(jax.P(), jax.P("points")), out_specs=jax.P()
    )
    found = jax.jit(jax.grad(sharded, (0, 1)))(X, POINTS)
    for a, b in zip(found, jax.grad(loss(dense), (0, 1))(X, POINTS), strict=True):
        assert error(a, b) < 1e-4


def test_it_runs_with_jit_disabled():
    with jax.disable_jit():
        assert error(fast(X, POINTS), dense(X, POINTS)) < 1e-4


@pytest.mark.parametrize("platform", ["cpu", "cuda", "rocm", "tpu"])
def test_it_lowers_for_every_platform(platform):
    operator = uq.NUFFT(POINTS, SHAPE).precise()
    function = jax.jit(jax.grad(lambda x: jnp.abs(operator.forward(x)).sum()))
    text = function.trace(X).lower(lowering_platforms=(platform,)).as_text()
    assert ("f64" in text) == (platform != "tpu")


def test_a_traced_nan_point_spoils_only_what_depends_on_it():
    points = POINTS.copy()
    points[3] = np.nan, np.inf
    found = jax.jit(fast)(X, points)
    assert np.flatnonzero(np.isnan(found)).tolist() == [3]
    assert np.isnan(jax.jit(lambda p: uq.NUFFT(p, SHAPE).adjoint(jnp.ones(40)))(points)).all()


def test_masked_fourier_is_the_orthonormal_fft_in_c_order():
    mask = np.random.default_rng(0).random(SHAPE) < 0.4
    assert error(uq.MaskedFourier(mask).forward(X), np.fft.fft2(X, norm="ortho")[mask]) < 1e-6


def test_the_derived_adjoint_is_the_conjugate_transpose():
    matrix, y = dft_matrix(POINTS, SHAPE), np.arange(40) * (1 - 2j)
    assert (
        error(uq.Linear(dense, SHAPE, POINTS).adjoint(y).ravel(), (y @ matrix.conj()).real) < 1e-5
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: uq.NUFFT(POINTS.T, SHAPE), r"\(M, 2\)"),
        (lambda: uq.NUFFT(POINTS * 2, SHAPE), "alias"),
        (lambda: uq.NUFFT(POINTS * np.nan, SHAPE), "NaN"),
        (lambda: uq.NUFFT(POINTS[:0], SHAPE), "empty"),
        (lambda: uq.NUFFT(POINTS, 12), "shape"),
        (lambda: uq.NUFFT(POINTS, SHAPE).forward(X.T), "shape"),
        (lambda: uq.MaskedFourier(X), "True and False"),
        (lambda: uq.MaskedFourier(X < 0), "nothing"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
