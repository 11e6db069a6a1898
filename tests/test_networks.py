"""Layers and Lipschitz certificates, against JAX's own convolution and dense matrices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from jax import lax
from problems import KEY, error
from scipy import ndimage

import jaxuq as uq
from jaxuq.networks.convolve import convolve
from jaxuq.networks.layers import fold, unfold
from jaxuq.networks.lipschitz import convolution_bound


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def reference(x, kernel, padding):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, kernel, (1, 1), [(n, n) for n in padding], None, None, layout, precision="highest"
    )


@pytest.mark.parametrize(("size", "padding"), [((3, 3), (1, 1)), ((2, 5), (0, 3))])
def test_convolution_and_its_derivatives_are_those_of_jax(size, padding):
    def derived(convolve, x, kernel):
        loss = lambda x, kernel: jnp.sum(jnp.sin(convolve(x, kernel, padding)))
        gradient = jax.grad(loss, (0, 1))
        curvature = jax.grad(lambda *a: sum(jnp.sum(g**2) for g in gradient(*a)), (0, 1))
        over_images = jax.vmap(gradient, (1, None))(jnp.stack([x, 2 * x], 1), kernel)
        over_kernels = jax.vmap(gradient, (None, 0))(x, jnp.stack([kernel, -2 * kernel]))
        slope = jax.jvp(loss, (x, kernel), (x, kernel))
        return slope, curvature(x, kernel), over_images, over_kernels

    inputs = normal(2, 6, 7, 3), normal(*size, 3, 4) / 5
    ours, theirs = (jax.jit(derived, static_argnums=0)(f, *inputs) for f in (convolve, reference))
    for found, expected in zip(*map(jax.tree.leaves, (ours, theirs)), strict=True):
        assert error(found, expected) < 1e-4


@settings(max_examples=6)
@given(st.integers(1, 9), st.integers(1, 9))
def test_folding_loses_nothing(rows, cols):
    image = normal(rows, cols, 2)
    folded, back = jax.jit(lambda x: (fold(x), unfold(fold(x), x.shape)))(image)
    assert folded.shape == (-(-rows // 2), -(-cols // 2), 8)
    assert np.array_equal(back, image)


def dense_norm(kernel, shape, mode):
    pixels = np.eye(np.prod(shape)).reshape(-1, *shape)
    block = lambda k: np.stack([ndimage.correlate(p, k, mode=mode).ravel() for p in pixels])
    inputs, outputs = map(range, kernel.shape[2:])
    return np.linalg.norm(
        np.block([[block(kernel[..., i, o]) for o in outputs] for i in inputs]), 2
    )


def test_the_kernel_of_ones_has_norm_nine():
    assert uq.networks.convolution_norm(np.ones((3, 3, 1, 1)), (8, 8)) == pytest.approx(9)


@given(st.integers(0, 10**6))
def test_the_norm_is_exact_and_the_bound_holds(seed):
    kernel = normal(3, 3, 2, 3, seed=seed)
    exact = jax.jit(uq.networks.convolution_norm, static_argnums=1)
    assert exact(kernel, (5, 7)) == pytest.approx(dense_norm(kernel, (5, 7), "wrap"), rel=1e-5)
    bound, finest = jax.jit(convolution_bound)(kernel), exact(kernel, (101, 101))
    assert dense_norm(kernel, (9, 6), "constant") <= finest <= bound <= 1.04 * finest * 1.001


def test_the_residual_of_the_lipschitz_denoiser_is_a_contraction():
    denoiser = uq.networks.LipschitzDenoiser(KEY, width=7, depth=3, lipschitz=0.8)
    denoiser = jax.tree.map(lambda weight: 50 * np.abs(weight) + 1, denoiser)
    image = 1e3 * normal(11, 14)
    jacobian = jax.jit(jax.jacobian(lambda x: denoiser(x, 30.0) - x))(image)
    norm = np.linalg.norm(jacobian.reshape(image.size, -1), 2)
    assert 0.4 < norm <= 0.8  # kernels of one sign come near their bound
    assert error(denoiser.prepared()(image, 30.0), denoiser(image, 30.0)) < 1e-6


def test_reflection_norm_finds_the_most_stretched_direction():
    norm = jax.jit(lambda c: uq.networks.reflection_norm(KEY, lambda x, _: c * x, c, 1.0, 40))
    for gains in ([0.2, 0.2], [0.5, 0.5], [0.9, 0.6], [1.7, 0.0], [0.9, -0.4]):
        expected = np.abs(2 * np.array(gains) - 1).max()
        assert float(norm(jnp.array(gains))) == pytest.approx(expected, abs=1e-5)


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="widths"):
        uq.networks.UNetDenoiser(KEY, widths=())
    with pytest.raises(ValueError, match="depth"):
        uq.networks.LipschitzDenoiser(KEY, depth=0)
    with pytest.raises(ValueError, match="sigma"):
        uq.networks.UNetDenoiser(KEY, (4,))(np.ones((8, 8)), 0.0)
    with pytest.raises(ValueError, match="2-D"):
        uq.networks.UNetDenoiser(KEY, (4,))(np.ones((2, 8, 8)), 1.0)
