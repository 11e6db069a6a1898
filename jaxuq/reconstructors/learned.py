"""What the reconstructors that are trained end to end share."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array, lax

from jaxuq.core.arrays import vary_like
from jaxuq.core.checks import require_plane
from jaxuq.core.protocols import Observation, dirty_image, require_linear, require_real
from jaxuq.core.results import Estimate
from jaxuq.core.status import Status
from jaxuq.core.trained import Trained, conditions_of


class Learned:
    """A Reconstructor with weights. It works in units of the noise, so in any units."""

    trained: Trained

    @jax.jit
    def __call__(self, obs: Observation) -> Estimate:
        images, conditions = self._run(obs)
        return Estimate(images[-1], Status.of(images[-1]) | self.trained.status(conditions))

    def iterates(self, obs: Observation) -> Array:
        """The image after each step, along the first axis."""
        return self._run(obs)[0]

    def conditions(self, obs: Observation) -> dict[str, Array]:
        """What is compared with the trained range."""
        return conditions_of(obs, dirty_image(obs))

    def _run(self, obs: Observation) -> tuple[Array, dict[str, Array]]:
        scaled, dirty = in_noise_units(obs)
        return obs.noise * self._iterates(scaled, dirty), conditions_of(scaled, dirty)

    def _iterates(self, obs: Observation, dirty: Array) -> Array:
        raise NotImplementedError


def in_noise_units(obs: Observation) -> tuple[Observation, Array]:
    """The observation and its dirty image, if a network can take them."""
    require_plane(obs.shape)
    require_real(obs, "a network")
    require_linear(obs, "a network")
    scaled = obs.rescale(obs.noise)
    return scaled, dirty_image(scaled)


def repeat(
    step: Callable[[Any, Any], tuple[Any, Array]], state: Any, settings: Any, obs: Observation
) -> tuple[Any, Array]:
    """The last state, and the images that `step(state, setting)` gives for each row of `settings`.

    A gradient computes each step again. On a CPU that is as fast as storing what is inside them.
    """
    step = jax.checkpoint(step, prevent_cse=False)
    return lax.scan(step, vary_like(state, obs, settings), settings)
