"""Convex functions of one number, whose derivatives are linear splines."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.pytree import pytree


@pytree
class Spline:
    """psi, with psi(0) = 0. Its derivative is linear between knots and constant outside them.

    Arrays have the pieces first, and then one place for each function. A sum over the pieces is
    faster than looking one up, and each of its terms is convex.
    """

    starts: Array
    ends: Array
    slopes: Array  # of the derivative
    at_zero: Array  # the derivative there

    @classmethod
    def of(cls, knots: Array, values: Array) -> Spline:
        """From the derivative's `values` (functions, knots). Where they fall, it stays level."""
        slopes = jax.nn.relu(jnp.diff(values) / jnp.diff(knots))
        at_zero = jax.vmap(jnp.interp, (None, None, 0))(0.0, knots, values)
        return cls(knots[:-1, None], knots[1:, None], slopes.T, at_zero)

    def __call__(self, t: Array) -> Array:
        total = self.at_zero * t
        for slope, near, origin in self._pieces(t):
            total += slope * (near - origin) * (t - (near + origin) / 2)
        return total

    def derivative(self, t: Array) -> Array:
        return sum((s * (near - origin) for s, near, origin in self._pieces(t)), self.at_zero)

    def _pieces(self, t: Array) -> list[tuple[Array, Array, Array]]:
        """Each piece's slope, and its points nearest to t and to 0."""
        nearest = lambda t, start, end: jnp.where(t < start, start, jnp.where(t < end, t, end))
        pieces = zip(self.slopes, self.starts, self.ends, strict=True)
        return [(slope, nearest(t, *ends), nearest(0, *ends)) for slope, *ends in pieces]
