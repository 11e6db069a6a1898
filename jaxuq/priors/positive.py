"""The constraint that an image is not negative."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import assign, is_traced, pytree, replace


@pytree
class Positive:
    """`prior`, or a flat one, restricted to x >= 0, with `sparsity` sum(x) / noise added to g.

    Positivity turns noise into a faint, even glow, which nothing opposes where the shortest
    spacings are not measured. A `sparsity` of a few tenths does.
    """

    prior: Any
    sparsity: ArrayLike
    noise: ArrayLike  # the observation's, once adapted

    def __init__(self, prior: Any = None, sparsity: Any = 0.0) -> None:
        if not is_traced(sparsity) and not 0 <= sparsity < float("inf"):
            raise ValueError(f"sparsity must be finite and not negative, not {sparsity}")
        if isinstance(prior, Positive):
            prior, sparsity = prior.prior, sparsity + prior.sparsity
        assign(self, prior=prior, sparsity=sparsity, noise=1.0)

    def potential(self, x: Array) -> Array:
        inside = self.sparsity * jnp.sum(x / self.noise)
        inside += 0 if self.prior is None else self.prior.potential(x)
        return jnp.where((x >= 0).all(), inside, jnp.inf)

    def adapt(self, obs: Observation) -> "Positive":
        return replace(self, prior=self.prior and self.prior.adapt(obs), noise=obs.noise)

    def rescale(self, s: ArrayLike) -> "Positive":
        return replace(self, prior=self.prior and self.prior.rescale(s), noise=self.noise / s)
