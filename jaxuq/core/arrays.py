"""Small array helpers that every layer needs."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.slabs import ROWS, filter_slabs, slab_count


def dot(a: Array, b: Array) -> Array:
    """The real inner product. As a sum, since a matrix product loses digits on accelerators."""
    return jnp.sum(jnp.real(jnp.conj(a) * b))


def squared(a: Array) -> Array:
    """|a|^2, with a finite gradient at 0."""
    return a.real**2 + a.imag**2 if jnp.iscomplexobj(a) else a**2


def real_valued(a: Array) -> Array:
    """What an interval is for: the values themselves, or their magnitudes if they are complex."""
    return jnp.abs(a) if jnp.iscomplexobj(a) else a


def floating(a: Any) -> Array:
    """Integer pixels would wrap around in sums."""
    return jnp.asarray(a, jnp.result_type(a, float))


def white_noise(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """Variance 1 in each real component."""
    normal = jax.random.normal(key, shape, dtype)
    return math.sqrt(2) * normal if jnp.iscomplexobj(normal) else normal


def divide(a: Any, b: Any) -> Array:
    """a / b, and 0 with a finite gradient where b is 0."""
    return jnp.where(b == 0, 0, a / jnp.where(b == 0, 1, b))


def root(a: Array) -> Array:
    """The square root, with a finite gradient at 0."""
    return jnp.where(a == 0, 0, jnp.sqrt(jnp.where(a == 0, 1, a)))


def rms(a: Array, axis: int | None = None) -> Array:
    """The root mean square, without overflow or underflow in any units."""
    unit = lax.stop_gradient(jnp.max(jnp.abs(a), axis))
    return unit * root(jnp.mean(divide(jnp.abs(a), unit) ** 2, axis))


def total(terms: Iterable[Array]) -> Array:
    """The sum of a few images. XLA's own sum over a short first axis is ten times slower."""
    return functools.reduce(jnp.add, terms)


def peak_of(image: Array) -> Array:
    """The largest magnitude. An empty image has no scale, so any will do."""
    peak = jnp.abs(image).max()
    return jnp.where(peak == 0, 1, peak)


def filter_image(x: Array, response: Array) -> Array:
    """Periodic convolution with a real frequency response, laid out as `fftn`.

    For a real image it must be symmetric, and may be laid out as `rfftn`.
    """
    if slab_count() > 1 and jnp.shape(response) == x.shape:
        filtered = filter_slabs(x, response)
        return filtered if jnp.iscomplexobj(x) else filtered.real
    if jnp.iscomplexobj(x):
        return jnp.fft.ifftn(jnp.fft.fftn(x) * response)
    return jnp.fft.irfftn(jnp.fft.rfftn(x) * response[..., : x.shape[-1] // 2 + 1], x.shape)


def frequencies(shape: tuple[int, ...]) -> list[Array]:
    """Cycles per pixel along each axis, laid out as `fftn` and ready to broadcast."""
    first, *others = jnp.meshgrid(*map(jnp.fft.fftfreq, shape), indexing="ij", sparse=True)
    return [
        lax.with_sharding_constraint(first, jax.P(ROWS)) if slab_count() > 1 else first,
        *others,
    ]


def squared_frequency(shape: tuple[int, ...]) -> Array:
    """|f|^2 in cycles per pixel, laid out as `fftn`."""
    return total(f**2 for f in frequencies(shape))


def gaussian_response(shape: tuple[int, ...], sd: Any) -> Array:
    """The frequency response of a Gaussian blur of `sd` pixels."""
    return jnp.exp(-2 * (np.pi * sd) ** 2 * squared_frequency(shape))


def blurred(x: Array, sd: Any) -> Array:
    """Periodic convolution with a Gaussian of `sd` pixels."""
    return filter_image(x, gaussian_response(x.shape, sd))


def window(x: Array, corner: Array, size: tuple[int, ...]) -> tuple[Array, Array]:
    """The part of `size` rows and columns from `corner`, zero outside x; and where it is inside."""
    rows, cols = (corner[axis] + np.arange(size[axis]) for axis in (0, 1))
    inside = ((rows >= 0) & (rows < x.shape[0]))[:, None] & (cols >= 0) & (cols < x.shape[1])
    part = x.at[rows[:, None], cols].get(mode="clip", wrap_negative_indices=False)
    inside = jnp.broadcast_to(inside.reshape(*size, *[1] * (x.ndim - 2)), part.shape)
    return jnp.where(inside, part, 0), inside


def place(patch: Array, corner: Array, shape: tuple[int, ...]) -> Array:
    """An empty image with `patch` at `corner`, less what overhangs it."""
    room = jnp.zeros(np.add(shape, patch.shape), patch.dtype)
    return lax.dynamic_update_slice(room, patch, list(corner))[: shape[0], : shape[1]]


def vary_like(tree: Any, *others: Any) -> Any:
    """Inside `shard_map`, mark `tree` as differing between devices wherever any argument does."""

    def varying(leaf: Any) -> frozenset[Any]:
        return jax.typeof(leaf).manual_axis_type.varying

    axes = frozenset[Any]().union(*map(varying, jax.tree.leaves((tree, others))))

    def cast(leaf: Any) -> Any:
        missing = tuple(axes - varying(leaf))
        return lax.pcast(leaf, missing, to="varying") if missing else leaf

    return jax.tree.map(cast, tree)
