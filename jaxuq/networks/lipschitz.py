"""How much a layer or a denoiser can stretch a difference between images."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxuq.core.arrays import divide, dot, root, vary_like

GRID = 16  # frequencies along each axis for each pixel of a kernel's reach


def convolution_norm(kernel: Array, shape: tuple[int, int]) -> Array:
    """The exact norm of periodic convolution on `shape` by a kernel (rows, columns, in, out).

    It is the largest singular value of the kernel's transform (Sedghi et al. 2019).
    """
    phases = [
        np.exp(-2j * np.pi * np.outer(frequencies(n), np.arange(size))).astype(np.complex64)
        for frequencies, n, size in zip(
            (np.fft.fftfreq, np.fft.rfftfreq), shape, kernel.shape[:2], strict=True
        )
    ]
    matrices = jnp.einsum("ua,vb,abio->uvio", *phases, kernel, precision="highest")
    matrices = matrices.reshape(-1, *kernel.shape[2:])
    largest = lambda m: jnp.linalg.svd(m, compute_uv=False)[..., 0]
    return largest(matrices[largest(lax.stop_gradient(matrices)).argmax()])


def convolution_bound(kernel: Array) -> Array:
    """A bound on that norm for every shape, with periodic or zero padding. It is within 4%.

    Between the frequencies of a grid, a trigonometric polynomial can rise only by a known factor.
    """
    shape = GRID * (kernel.shape[0] // 2) or 1, GRID * (kernel.shape[1] // 2) or 1
    axes = sum(n > 1 for n in shape)
    return convolution_norm(kernel, shape) / float(np.cos(np.pi / GRID)) ** axes


def reflection_norm(
    key: Array,
    denoiser: Callable[[Array, ArrayLike], Array],
    image: Array,
    sigma: ArrayLike,
    steps: int = 5,
) -> Array:
    """The norm of the Jacobian of 2 D - I at `image`, from below, by `steps` power steps.

    D is firmly non-expansive if that is at most 1 everywhere (Pesquet et al. 2021).
    """
    _, jacobian = jax.linearize(lambda x: 2 * denoiser(x, sigma) - x, image)
    fixed = jax.tree.map(lax.stop_gradient, jacobian)
    unit = lambda v: divide(v, root(dot(v, v)))
    step = lambda _, v: unit(jax.linear_transpose(fixed, v)(fixed(v))[0])
    start = vary_like(unit(jax.random.normal(key, image.shape, image.dtype)), image)
    stretched = jacobian(lax.fori_loop(0, steps, step, start))
    return root(dot(stretched, stretched))
