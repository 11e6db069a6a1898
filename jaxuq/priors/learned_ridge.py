"""A ridge prior in a form that training cannot make non-convex."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.checks import require_count
from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import assign, pytree, static
from jaxuq.core.trained import Trained
from jaxuq.networks.layers import generator
from jaxuq.priors.learned import LearnedPrior, Tuner
from jaxuq.priors.ridge import RidgePrior

SIZE, TAPS = 13, 7  # of a filter, and of the grid of weights that makes it
SPACINGS = (1.0, 1.7, 3.0)  # of that grid, in pixels
KNOTS = np.array([-256, -32, -4, -0.5, 0, 0.5, 4, 32, 256])
RISES = np.array([0.02, 0.02, 0.06, 0.2, 0.2, 0.06, 0.02, 0.02])  # before training
# The differences that filters start as.
STARTS = (
    np.outer([0, 1, 0], [1, -2, 1]),
    np.diag([1, -2, 1]),
    np.outer([1, 2, 1], [-1, 0, 1]),
    np.outer([1, -2, 1], [0, -1, 1]),
)


@pytree
class LearnedRidge(LearnedPrior):
    """Trainable weights that `adapt` turns into a `RidgePrior` for an observation.

    It has `pairs` of 13 x 13 filters at three scales, the second of each a quarter turn of the
    first, and one more pair that sees the brightness. A small network sets each one's strength and
    scale. Splines are sums of positive rises, so the prior is convex whatever the weights. It
    follows Goujon et al. (2023). `nonnegative` restricts it to x >= 0.
    """

    taps: Array
    means: Array
    rises: Array  # logarithms
    tuner: Tuner
    nonnegative: bool = static()
    trained: Trained = static()

    def __init__(self, key: Array, pairs: int = 12, nonnegative: bool = False) -> None:
        require_count("pairs", pairs)
        rng = generator(key)
        starts = [STARTS[i // len(SPACINGS) % len(STARTS)] for i in range(pairs)]
        taps = np.stack([np.pad(s / np.linalg.norm(s), TAPS // 2 - 1) for s in starts])
        jitter = 0.01 * rng.normal(size=(pairs + 1, TAPS, TAPS))
        taps = np.concatenate([taps, 0 * taps[:1]]) + jitter
        assign(self, taps=jnp.float32(taps), means=jnp.zeros(pairs + 1).at[-1].set(3))
        assign(self, rises=jnp.zeros((pairs + 1, len(RISES))), tuner=Tuner(rng, 2 * pairs + 2))
        assign(self, nonnegative=nonnegative, trained=Trained())

    def _in_noise_units(self, obs: Observation) -> RidgePrior:
        scales, strengths = self.tuner(obs).reshape(2, -1, 1)
        filters = self._filters() * scales[..., None]
        rises = RISES * jnp.exp(self.rises) * strengths / scales
        spline = jnp.pad(jnp.cumsum(rises, axis=1), [(0, 0), (1, 0)])
        spline -= spline[:, len(KNOTS) // 2, None]
        filters = jnp.concatenate([filters, jnp.rot90(filters, axes=(1, 2))])
        return RidgePrior(filters, KNOTS, jnp.concatenate([spline, spline]))

    def _filters(self) -> Array:
        spacing = np.resize(SPACINGS, len(self.taps))[:, None, None]
        pixels, places = (np.arange(n) - n // 2 for n in (SIZE, TAPS))
        bumps = np.exp(-2 * (pixels[:, None] / spacing - places) ** 2 / (1 - 0.8 / spacing**2))
        bumps = (bumps / bumps.sum(axis=1, keepdims=True)[..., TAPS // 2, None]).astype(np.float32)
        filters = jnp.einsum("cia,cab,cjb->cij", bumps, self.taps, bumps, precision="highest")
        # The response to an even image matters far more than any tap, so it has its own weight.
        profile = np.exp(-0.5 * (pixels / spacing) ** 2)
        blob = profile * profile.swapaxes(1, 2) / profile.sum(2, keepdims=True) ** 2
        blob = blob.astype(np.float32)
        return filters + (0.1 * self.means - filters.sum(axis=(1, 2)))[:, None, None] * blob
