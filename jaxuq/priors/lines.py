"""How far a prior's potential rises when the image changes, to full precision."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.arrays import place
from jaxuq.core.protocols import Line, Lines, LocalPrior


def rise(prior: Any, before: Array, after: Array) -> Array:
    """g(after) - g(before), for a prior or None. Terms that did not change cancel exactly."""
    if prior is None:
        return 0 * after.sum()
    terms = getattr(prior, "terms", prior.potential)
    return jnp.sum(terms(after) - terms(before))


def lines(prior: Any, x: Array) -> Lines:
    """Those of a `LocalPrior`. For any other, each point costs a pass over the image."""
    if isinstance(prior, LocalPrior):
        return prior.lines(x)
    return lambda corner, offset, direction: with_slope(
        lambda t: rise(prior, x, x + place(offset + t * direction, corner, x.shape))
    )


def with_slope(function: Callable[[Array], Array]) -> Line:
    return lambda t: jax.jvp(function, (t,), (jnp.ones_like(t),))
