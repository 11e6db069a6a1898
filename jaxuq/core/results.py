"""What methods return."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.pytree import pytree
from jaxuq.core.status import Status


@pytree
class Estimate:
    """One image."""

    image: Array
    status: Status = Status()


@pytree
class Draws:
    """Plausible images, stacked along the first axis, and the estimate they scatter about."""

    center: Array
    images: Array
    status: Status = Status()


@pytree
class Interval:
    """Error bars that reach `below` under `center` and `above` over it."""

    center: Array
    below: Array
    above: Array
    status: Status = Status()

    @property
    def lower(self) -> Array:
        return self.center - self.below

    @property
    def upper(self) -> Array:
        return self.center + self.above

    def covers(self, truth: Array) -> Array:
        """Where `truth`, or its magnitude if complex, lies between the bounds.

        Either may be a stack of the other.
        """
        shapes = np.shape(self.center), np.shape(truth)
        if any(a != b for a, b in zip(*map(reversed, shapes), strict=False)):
            raise ValueError("the intervals have shape {}, but the truth {}".format(*shapes))
        truth = abs(truth) if np.iscomplexobj(truth) else truth
        return (self.lower <= truth) & (truth <= self.upper)  # not jnp, which would round float64

    def score(self, truth: Array) -> Array:
        """The factor on the widths that would just cover `truth`: at most 1 where they do."""
        error = truth - self.center
        width = jnp.where(error < 0, self.below, self.above)
        score = jnp.abs(error) / jnp.where(error == 0, 1, width)
        return jnp.where(score >= 0, score, jnp.inf)  # NaN and negative widths cover nothing
