"""Quantities that scientists publish, as functions of the image for `Spread(target=...)`."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.arrays import divide, peak_of, root, squared
from jaxuq.core.checks import require_shape
from jaxuq.core.pytree import assign, pytree

__all__ = ["Fluxes", "peak_position", "power_spectrum", "size"]


@pytree
class Fluxes:
    """The sum of the image within each of `masks`, which are stacked along the first axis."""

    masks: Array

    def __init__(self, masks: Any) -> None:
        assign(self, masks=jnp.asarray(masks, float))

    def __call__(self, image: Array) -> Array:
        require_shape("the image under these masks", image, self.masks.shape[1:])
        return jnp.tensordot(self.masks, image, image.ndim, precision="highest")


def peak_position(image: Array) -> Array:
    """In pixels: on each axis, the top of the parabola through the three about the brightest."""
    image = jnp.asarray(image, float)
    index, position = jnp.unravel_index(image.argmax(), image.shape), []
    for axis in range(image.ndim):
        places = jnp.clip(index[axis] + np.arange(-1, 2), 0, image.shape[axis] - 1)
        before, top, after = image[(*index[:axis], places, *index[axis + 1 :])]
        position.append(index[axis] + divide(after - before, 2 * (2 * top - before - after)))
    return jnp.stack(position)


def size(image: Array) -> Array:
    """The rms distance of the positive flux from its centroid, in pixels."""
    weight = jnp.maximum(image / peak_of(image), 0)
    mean = lambda values: divide(jnp.sum(weight * values), weight.sum())
    return root(mean(sum((i - mean(i)) ** 2 for i in jnp.indices(image.shape, sparse=True))))


def power_spectrum(image: Array, bins: int = 8) -> Array:
    """The mean of |orthonormal FFT|^2 in equal rings to half a cycle a pixel, zero left out."""
    radius = np.linalg.norm(np.meshgrid(*map(np.fft.fftfreq, image.shape), indexing="ij"), axis=0)
    ring = np.ceil(2 * bins * radius).astype(int).ravel()
    spectrum = jnp.fft.fftn(image, norm="ortho").ravel()
    sums = jnp.bincount(ring, squared(spectrum), length=bins + 1)
    return divide(sums, np.bincount(ring, minlength=bins + 1)[: bins + 1])[1:]
