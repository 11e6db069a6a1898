"""A first look at the image, from which methods choose their settings."""

from jax import Array

from jaxuq.core.arrays import filter_image


def deconvolved(dirty: Array, spectrum: Array, damping: float = 1) -> Array:
    """A dirty image, roughly deconvolved by the filter 1 / (spectrum + damping)."""
    return filter_image(dirty, 1 / (spectrum + damping))
