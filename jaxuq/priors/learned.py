"""What the convex priors with weights share: each chooses its strength from the observation."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.arrays import divide, filter_image, gaussian_response, root
from jaxuq.core.checks import require_plane
from jaxuq.core.protocols import Observation, dirty_image, require_real
from jaxuq.core.pytree import assign, pytree
from jaxuq.core.trained import Trained, conditions_of
from jaxuq.networks.layers import Conv
from jaxuq.priors.positive import Positive

BLURS = (0.0, 0.6, 1.2, 2.4, 4.8)  # pixels; each band lies between two, and the last has the rest
HIDDEN = 32
REACH = 2.5  # of a factor's logarithm. Sharper knees would slow the solver


@pytree
class Tuner:
    """`count` factors, from how well each octave is measured and how bright it is. They start at 1.

    No measure depends on the image's size or on how much of it is empty.
    """

    hidden: Conv
    last: Conv

    def __init__(self, rng: np.random.Generator, count: int) -> None:
        assign(self, hidden=Conv(rng, 3 * len(BLURS), HIDDEN))
        assign(self, last=Conv(rng, HIDDEN, count, gain=0))

    def __call__(self, obs: Observation) -> Array:
        return jnp.exp(REACH * jnp.tanh(0.2 * self.last(jax.nn.silu(self.hidden(_measures(obs))))))


def _measures(obs: Observation) -> Array:
    spectrum, dirty = obs.spectrum(), dirty_image(obs) / obs.noise
    blurs = gaussian_response(obs.shape, jnp.array(BLURS)[:, None, None])
    bands = -jnp.diff(blurs, axis=0, append=0.0)

    def measure(band: Array) -> Array:
        mean = lambda values: divide(jnp.sum(band * values), band.sum())
        image = filter_image(dirty, band / (spectrum + 1))
        peak = jax.lax.stop_gradient(jnp.abs(image).max() + 1)
        power = (image / peak) ** 2
        typical = peak * root(divide(jnp.sum(power**2), power.sum()))
        seen, filled = mean(spectrum), mean(spectrum / (spectrum + 0.1))
        return jnp.stack([jnp.log(seen + 0.01) / 2, 4 * filled - 2, jnp.log(typical + 0.3) / 2 - 1])

    return jax.vmap(measure)(bands).ravel()


class LearnedPrior:
    """Weights that `adapt` turns into a smooth, convex prior for one observation, in any units."""

    nonnegative: bool
    trained: Trained
    is_convex: ClassVar[bool] = True

    @jax.jit
    def adapt(self, obs: Observation) -> Any:
        require_plane(obs.shape, type(self).__name__)
        require_real(obs, type(self).__name__)
        prior = self._in_noise_units(obs).rescale(1 / obs.noise)
        return Positive(prior) if self.nonnegative else prior

    def rescale(self, s: ArrayLike) -> Any:
        return self

    def conditions(self, obs: Observation) -> dict[str, Array]:
        """What is compared with the trained range."""
        return conditions_of(obs, dirty_image(obs))

    def potential(self, x: Any) -> Array:
        raise ValueError("the prior has no strength yet: call adapt(obs)")

    gradient = curvature = potential

    def _in_noise_units(self, obs: Observation) -> Any:
        raise NotImplementedError
