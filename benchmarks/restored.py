"""Error bars for the restored image, from a result for pixels."""

import jax.numpy as jnp

import jaxuq as uq

FLOOR = 0.5  # under the widths, times the noise


def convolved(bars, restore, noise):
    """Bars on pixels, convolved with the beam. They are too wide until they are calibrated."""
    below, above = (jnp.hypot(restore(w), FLOOR * noise) for w in (bars.below, bars.above))
    return uq.Interval(restore(bars.center), below, above, bars.status)
