"""What the reconstructors that are trained end to end share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import vary_like
from jaxuq.core.protocols import Observation
from jaxuq.core.results import Estimate
from jaxuq.core.status import Status
from jaxuq.core.trained import Trained
from jaxuq.networks.layers import require_plane
from jaxuq.reconstructors.gradients import dirty_image


class Learned:
    """A Reconstructor with weights. It works in units of the noise, so in any units."""

    trained: Trained

    @jax.jit
    def __call__(self, obs: Observation) -> Estimate:
        image = self.iterates(obs)[-1]
        return Estimate(image, Status.of(image) | self.trained.status(self.conditions(obs)))

    def iterates(self, obs: Observation) -> Array:
        """The image after each step, along the first axis."""
        require_plane(obs.shape)
        return obs.noise * self._iterates(obs.rescale(obs.noise))

    def conditions(self, obs: Observation) -> dict[str, Array]:
        return {
            "dirty peak over noise": jnp.abs(dirty_image(obs)).max() / obs.noise + 1,
            "share of frequencies measured": 1 / jnp.mean(obs.spectrum() ** 2),
        }

    def _iterates(self, obs: Observation) -> Array:
        raise NotImplementedError


def repeat(
    step: Callable[[Any, Any], tuple[Any, Array]], state: Any, settings: Any, obs: Observation
) -> Array:
    """The images that `step(state, setting)` gives, for each row of `settings` in turn.

    A gradient computes each step again. On a CPU that is as fast as storing what is inside them.
    """
    step = jax.checkpoint(step, prevent_cse=False)
    return lax.scan(step, vary_like(state, obs, settings), settings)[1]
