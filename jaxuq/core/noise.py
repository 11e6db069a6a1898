"""Noise as users state it."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxuq.core.pytree import is_traced


def require_unmasked(*arrays: Any) -> None:
    if any(map(np.ma.is_masked, arrays)):
        raise ValueError(
            "the mask of a masked array would be lost: fill it, and mask by sigma or mask"
        )


def weights_of(sigma: Any, data: Any) -> Any:
    """1 / sigma^2 in the shape of `data`, and 0 where sigma is 0 or infinite."""
    xp: Any = jnp if is_traced(sigma) else np
    require_unmasked(sigma, data)
    if np.iscomplexobj(sigma):
        raise ValueError("sigma must be real: it is the SD of each component")
    try:
        sigma = xp.broadcast_to(xp.asarray(sigma, float), np.shape(data))
    except ValueError:
        raise ValueError(
            f"sigma {np.shape(sigma)} does not fit the data {np.shape(data)}"
        ) from None
    is_used = (sigma > 0) & (sigma < np.inf)
    if xp is np and not np.all(sigma >= 0):
        raise ValueError("sigma holds NaN or negative values; 0 or inf marks a masked sample")
    if xp is np and not is_used.any():
        raise ValueError("the mask is empty: sigma is 0 or infinite everywhere")
    return is_used / xp.where(is_used, sigma, 1) ** 2
