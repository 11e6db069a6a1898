"""The parts that every network here is made of. Features are (rows, columns, channels)."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.pytree import assign, pytree
from jaxuq.networks.convolve import convolve

LIMIT = 4.0


def generator(key: Array) -> np.random.Generator:
    """Weights start on the host, since JAX would compile a program for each shape."""
    return np.random.default_rng(np.asarray(jax.random.bits(key, (4,))))


@pytree
class Conv:
    """A square convolution that keeps the size, with zeros outside the image."""

    kernel: Array
    bias: Array

    def __init__(
        self, rng: np.random.Generator, inputs: int, outputs: int, size: int = 1, gain: float = 1
    ) -> None:
        kernel = rng.standard_normal((size, size, inputs, outputs), np.float32)
        kernel *= gain / math.sqrt(size * size * inputs)
        kernel, bias = jax.device_put((kernel, np.zeros(outputs, np.float32)))
        assign(self, kernel=kernel, bias=bias)

    def __call__(self, x: Array) -> Array:
        if (size := len(self.kernel)) == 1:
            return jnp.matmul(x, self.kernel[0, 0], precision="highest") + self.bias
        return convolve(x[None], self.kernel, (size // 2, size // 2))[0] + self.bias


@pytree
class Block:
    """A residual block. For its cost, a second 3 x 3 convolution gained nothing over a 1 x 1."""

    spatial: Conv
    mix: Conv

    def __init__(self, rng: np.random.Generator, width: int) -> None:
        assign(self, spatial=Conv(rng, width, width, 3, 1.4), mix=Conv(rng, width, width, 1, 0.3))

    def __call__(self, x: Array) -> Array:
        return x + self.mix(jax.nn.relu(self.spatial(x)))


@pytree
class Readout:
    """`count` numbers for each pixel of a folded image, from its features. They start at zero."""

    hidden: Conv
    last: Conv

    def __init__(self, rng: np.random.Generator, width: int, count: int) -> None:
        assign(self, hidden=Conv(rng, width, 2 * width))
        assign(self, last=Conv(rng, 2 * width, 4 * count, gain=0))

    def __call__(self, features: Array, shape: tuple[int, ...]) -> Array:
        return unfold(self.last(jax.nn.relu(self.hidden(saturate(features)))), shape)


def fold(x: Array) -> Array:
    """Half the size, with each 2 x 2 cell as four times the channels. Odd sizes gain zeros.

    XLA's convolution is slow on under 32 channels, so networks start from a folded image.
    """
    x = jnp.atleast_3d(x)
    x = jnp.pad(x, [(0, x.shape[0] % 2), (0, x.shape[1] % 2), (0, 0)])
    rows, cols = x.shape[0] // 2, x.shape[1] // 2
    return x.reshape(rows, 2, cols, 2, -1).swapaxes(1, 2).reshape(rows, cols, -1)


def unfold(x: Array, shape: tuple[int, ...]) -> Array:
    """The inverse of `fold`, for features that had these rows and columns."""
    rows, cols = x.shape[:2]
    x = x.reshape(rows, cols, 2, 2, -1).swapaxes(1, 2).reshape(2 * rows, 2 * cols, -1)
    return x[: shape[0], : shape[1]]


def enlarge(values: Array, shape: tuple[int, ...]) -> Array:
    """An image with each 2 x 2 cell set to its one value in folded `values`."""
    return unfold(jnp.repeat(values, 4, axis=-1), shape)[..., 0]


def pool(image: Array) -> Array:
    return fold(image).mean(axis=-1)


def smooth(image: Array) -> Array:
    """The filter [1, 2, 1] / 4 along both axes."""
    x = jnp.pad(image, 1, "edge")
    x = x[:-2] + 2 * x[1:-1] + x[2:]
    return (x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]) / 16


def saturate(x: Array) -> Array:
    """x where it is small, and never beyond the limit."""
    return x * lax.rsqrt(1 + (x / LIMIT) ** 2)


def positive(x: Array) -> Array:
    """A width or a gain: 1 at 0, and within a factor of 400 of that."""
    return jnp.exp(1.5 * saturate(x))
