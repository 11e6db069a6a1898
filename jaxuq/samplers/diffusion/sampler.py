"""Draws from a denoiser's prior, and from its posterior."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import rms, vary_like
from jaxuq.core.backend import map_images
from jaxuq.core.checks import as_shape, require_arguments, require_count, require_positive
from jaxuq.core.progress import report
from jaxuq.core.protocols import Denoiser, Observation, dirty_image, require_linear, require_real
from jaxuq.core.pytree import as_pytree, assign, is_traced, pytree, static
from jaxuq.core.results import Draws
from jaxuq.core.status import Status
from jaxuq.core.trained import Trained
from jaxuq.priors.rough import deconvolved
from jaxuq.reconstructors.plug_and_play import prepared
from jaxuq.samplers.diffusion.guidance import AnnealedLangevin, Guidance, Model, reverse_step
from jaxuq.samplers.finest import finest_scale

# The level falls from 10 times the image's norm to its peak, and on through these times the noise.
LEVELS = (0.5, 0.1, 0.003)
PACES = (0.3, 1, 0.5, 0.15)  # the relative number of steps for each octave, on those four legs


@pytree
class Diffusion:
    """The Sampler that cools pure noise into a posterior draw, under any `denoiser(image, sigma)`.

    At each noise level the prior's score is (denoiser(x, sigma) - x) / sigma^2 (Song and Ermon
    2019), and the guidance adds the data's. The denoiser must give the mean of the image, as a
    `ScoreNetwork` does. Draws are independent.

    Args:
        guidance: `AnnealedLangevin()`, which is the default, `DPS()`, `MomentMatching()` or
            `SplitGibbs()`.
        steps: Noise levels. By default the guidance's own.
        sigmas: The first and last, in the image's units. By default they come from the observation.
            Give them if the prior has a mode far brighter than all that the data see.
    """

    denoiser: Any
    guidance: Guidance
    sigmas: Any
    draws: int = static()
    steps: int = static()
    progress: bool = static()

    def __init__(
        self,
        denoiser: Denoiser,
        draws: int = 8,
        guidance: Guidance | None = None,
        *,
        steps: int | None = None,
        sigmas: tuple[float, float] | None = None,
        progress: bool = False,
    ) -> None:
        guidance = AnnealedLangevin() if guidance is None else guidance
        if not isinstance(guidance, Guidance):
            raise TypeError(
                f"guidance must be such as AnnealedLangevin() or DPS(), not {guidance!r}"
            )
        steps = guidance.steps if steps is None else steps
        _check(denoiser, draws, steps, sigmas)
        assign(self, denoiser=as_pytree(denoiser), guidance=guidance, sigmas=sigmas)
        assign(self, draws=draws, steps=steps, progress=progress)

    @jax.jit
    def __call__(self, key: Array, obs: Observation) -> Draws:
        require_linear(obs, "Diffusion")
        require_real(obs, "Diffusion")
        model = Model(prepared(self.denoiser), obs.rescale(obs.noise), obs.spectrum(), obs.noise)
        model, key = vary_like((model, key))
        levels = self._levels(model)

        def draw(index: Array) -> Array:
            keys = jax.random.split(jax.random.fold_in(key, index), self.steps + 1)

            def step(state: Array, count: Array) -> tuple[Array, None]:
                if self.progress:
                    report("diffusion", index * self.steps + count + 1, self.draws * self.steps)
                sigma, lower = levels[count], levels[count + 1]
                return self.guidance(keys[count], model, state, sigma, lower), None

            noise = jax.random.normal(keys[-1], obs.shape, obs.dtype)
            state = self.guidance.start(levels[0] * noise)
            step = jax.checkpoint(step, prevent_cse=False)
            state = lax.scan(step, vary_like(state, model), jnp.arange(self.steps))[0]
            return obs.noise * model.denoise(state[0], levels[-1])

        images = map_images(draw, self.draws, obs.shape)
        center, status = images.mean(axis=0), Status.of(images)
        if (trained := getattr(self.denoiser, "trained", Trained())).ranges:
            status |= trained.status(self.denoiser.conditions(center, obs.noise))
        return Draws(center, images, status)

    def _levels(self, model: Model) -> Array:
        if self.sigmas is not None:
            return jnp.geomspace(self.sigmas[0], self.sigmas[1], self.steps + 1) / model.unit
        rough = deconvolved(dirty_image(model.obs), model.spectrum)
        norm, peak = (rms(rough) + 1) * np.sqrt(rough.size), jnp.abs(rough).max() + 1
        levels = finest_scale(model.denoise(rough, jnp.ones(()))) * np.array(LEVELS)
        logs = jnp.log(jnp.stack([10 * norm, peak, *levels]))
        times = jnp.cumsum(jnp.pad(-jnp.diff(logs) * np.array(PACES), (1, 0)))
        return jnp.exp(jnp.interp(jnp.linspace(0, times[-1], self.steps + 1), times, logs))


def sample_prior(
    key: Array,
    denoiser: Denoiser,
    shape: tuple[int, ...],
    sigmas: tuple[float, float],
    *,
    draws: int = 1,
    steps: int = 500,
) -> Array:
    """Images from the denoiser's prior, stacked, by the reverse diffusion between two noise levels.

    A step from sigma to s is x <- x + d score + sqrt(d) Z, with d = sigma^2 - s^2. Of `sigmas`, the
    first must be far above the SD of the prior's widest mode, and the last below its finest.
    """
    _check(denoiser, draws, steps, () if sigmas is None else sigmas)
    levels = jnp.append(jnp.geomspace(*sigmas, steps), 0)
    return _from_prior(key, as_pytree(denoiser), levels, as_shape(shape), draws)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _from_prior(key: Array, denoiser: Any, levels: Array, shape: Any, draws: int) -> Array:
    denoiser = prepared(denoiser)

    def step(x: Array, given: Any) -> tuple[Array, None]:
        key, sigma, lower = given
        return reverse_step(key, x, denoiser(x, sigma), sigma, lower), None

    def draw(index: Array) -> Array:
        keys = jax.random.split(jax.random.fold_in(key, index), len(levels))
        start = vary_like(levels[0] * jax.random.normal(keys[0], shape), denoiser)
        return lax.scan(step, start, (keys[1:], levels[:-1], levels[1:]))[0]

    return map_images(draw, draws, shape)


def _check(denoiser: Any, draws: int, steps: int, sigmas: Any) -> None:
    require_arguments("the denoiser", denoiser, "image", "sigma")
    require_count("draws", draws)
    require_count("steps", steps, 10)
    require_positive(sigmas=sigmas)
    is_known = sigmas is not None and not is_traced(sigmas)
    if is_known and (np.shape(sigmas) != (2,) or np.diff(sigmas) > 0):
        raise ValueError(f"sigmas must be the first noise level and a lower last, not {sigmas}")
