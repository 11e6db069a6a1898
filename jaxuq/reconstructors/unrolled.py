"""A fixed number of splitting steps around a denoiser, trained end to end."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.checks import require_count
from jaxuq.core.protocols import Denoiser, Observation
from jaxuq.core.pytree import as_pytree, assign, pytree, static
from jaxuq.core.trained import Trained
from jaxuq.reconstructors.admm import resolve
from jaxuq.reconstructors.gradients import log_brightness
from jaxuq.reconstructors.learned import Learned, repeat
from jaxuq.reconstructors.plug_and_play import prepared

PACE = 4.0  # the schedule's few numbers must move further in training than a kernel's many


@pytree
class UnrolledADMM(Learned):
    """`steps` of `ADMM`, each with a learned step size, noise level and factor on the dual.

    A step is z <- the data term's proximal map at x - u; x <- denoiser(z + u, sigma); u <- u + z -
    x. That map takes `inner_steps` of conjugate gradients. Sizes and levels are powers of the
    image's peak over the noise. The denoiser is shared by all steps and trained with them; it sees
    images in units of the noise.
    """

    denoiser: Any
    schedule: Array  # (steps, 3, 2): the logarithm of each, and its slope in that of the peak
    inner_steps: int = static()
    trained: Trained = static()
    keeps_dual: ClassVar[bool] = True

    def __init__(self, denoiser: Denoiser, steps: int = 10, inner_steps: int = 3) -> None:
        require_count("steps", steps)
        require_count("inner_steps", inner_steps)
        # From a tenth of the peak down to near the noise.
        sigma = np.linspace([np.log(20), 1], [np.log(2), 0.5], steps)
        schedule = np.stack([2 * sigma, 0 * sigma, sigma], axis=1) / PACE
        assign(self, denoiser=as_pytree(denoiser), schedule=jnp.asarray(schedule, jnp.float32))
        assign(self, inner_steps=inner_steps, trained=Trained())

    def _iterates(self, obs: Observation, dirty: Array) -> Array:
        denoiser, spectrum = prepared(self.denoiser), obs.spectrum()
        level = log_brightness(obs, dirty)

        def step(state: tuple[Array, ...], setting: Array) -> tuple[tuple, Array]:
            (image, fitted, dual), (size, inertia, sigma) = state, setting
            dual *= inertia * sigma
            pull = image - dual - fitted + size * obs.residual(fitted)
            fitted += resolve(obs, spectrum, pull, size, self.inner_steps)
            image = denoiser(fitted + dual, sigma)
            if not self.keeps_dual:
                return (image, image, dual), image
            return (image, fitted, (fitted + dual - image) / sigma), image

        settings = jnp.exp(PACE * (self.schedule[..., 0] + level * self.schedule[..., 1]))
        return repeat(step, (0 * dirty,) * 3, settings, obs)[1]


@pytree
class UnrolledForwardBackward(UnrolledADMM):
    """`UnrolledADMM` without the dual variable: a preconditioned gradient step, then the denoiser.

    A step is x <- denoiser(x + size (1 + size normal)^-1 residual(x), sigma), with the inverse
    taken roughly, by `inner_steps` of conjugate gradients.
    """

    keeps_dual: ClassVar[bool] = False

    def __init__(self, denoiser: Denoiser, steps: int = 10, inner_steps: int = 1) -> None:
        super().__init__(denoiser, steps, inner_steps)
