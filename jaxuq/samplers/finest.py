"""How fine a noise level a denoiser must be asked about."""

import jax.numpy as jnp
from jax import Array

FINEST = 1e-4


def finest_scale(estimate: Array) -> Array:
    """1, or roughly the prior's SD if that is less. The noise is the unit, of the estimate too.

    A prior of variance v, far under the noise's, shrinks noise that peaks at 3 to about 3 v.
    """
    return jnp.sqrt(jnp.clip(jnp.abs(estimate).max() / 3, FINEST**2, 1))
