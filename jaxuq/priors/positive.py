"""The constraint that an image is not negative."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import assign, pytree


@pytree
class Positive:
    """`prior`, or a flat one, restricted to x >= 0: elsewhere g(x) is infinite."""

    prior: Any

    def __init__(self, prior: Any = None) -> None:
        assign(self, prior=prior.prior if isinstance(prior, Positive) else prior)

    @property
    def is_convex(self) -> Any:
        """Whether the prior inside is flat or convex."""
        return self.prior is None or getattr(self.prior, "is_convex", False)

    @property
    def is_proper(self) -> bool:
        """Whether the prior inside has a finite integral."""
        return getattr(self.prior, "is_proper", False)

    def potential(self, x: Array) -> Array:
        inside = 0 if self.prior is None else self.prior.potential(x)
        return jnp.where((x >= 0).all(), inside, jnp.inf)

    def adapt(self, obs: Observation) -> Positive:
        return self if self.prior is None else Positive(self.prior.adapt(obs))

    def rescale(self, s: ArrayLike) -> Positive:
        return self if self.prior is None else Positive(self.prior.rescale(s))
