"""The usual undersampling patterns, on centred k-space. Lines run along the first axis."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.checks import as_shape, require_plane


def equispaced_mask(shape: Any, acceleration: float = 4, centre: float = 0.08) -> Array:
    """The central share `centre` of the lines, and evenly spaced ones to 1 / `acceleration`."""
    shape, is_central, more = _plan(shape, acceleration, centre, axes=1)
    others = np.flatnonzero(~is_central)
    is_central[others[((np.arange(more) + 0.5) * len(others) / max(more, 1)).astype(int)]] = True
    return jnp.broadcast_to(is_central, shape)


def random_mask(key: Array, shape: Any, acceleration: float = 4, centre: float = 0.08) -> Array:
    """`equispaced_mask` with the other lines at random, as in fastMRI (Zbontar et al. 2018)."""
    shape, is_central, more = _plan(shape, acceleration, centre, axes=1)
    return jnp.broadcast_to(_chosen(key, is_central, 0, more), shape)


def variable_density_mask(
    key: Array, shape: Any, acceleration: float = 8, centre: float = 0.12
) -> Array:
    """Single samples, as in a plane of a 3-D scan: a central block, and fewer and fewer outside."""
    shape, is_central, more = _plan(shape, acceleration, centre, axes=2)
    radius = np.hypot(*np.ix_(*(np.linspace(-1, 1, n) for n in shape)))
    return _chosen(key, is_central, -2 * np.log(radius + 0.25), more)


def _plan(shape: Any, acceleration: float, centre: float, axes: int) -> tuple[Any, np.ndarray, int]:
    """The shape, which lines or samples are central, and how many more are needed."""
    require_plane(shape := as_shape(shape), "a mask")
    if not (1 <= acceleration < np.inf and 0 <= centre <= 1):
        raise ValueError(
            f"need acceleration >= 1 and centre in [0, 1], not {acceleration}, {centre}"
        )
    is_central = np.zeros(shape[-axes:], bool)
    widths = ((n, round(centre * n)) for n in is_central.shape)
    is_central[tuple(slice(n // 2 - w // 2, n // 2 - w // 2 + w) for n, w in widths)] = True
    if (more := max(round(is_central.size / acceleration), 1) - int(is_central.sum())) < 0:
        raise ValueError(f"a centre of {centre} alone is more than 1 / {acceleration} of k-space")
    return shape, is_central, more


def _chosen(key: Array, is_central: np.ndarray, log_odds: Any, more: int) -> Array:
    scores = jnp.where(is_central, -jnp.inf, log_odds + jax.random.gumbel(key, is_central.shape))
    taken = jax.lax.top_k(scores.ravel(), more)[1]
    return jnp.ravel(is_central).at[taken].set(True).reshape(is_central.shape)
