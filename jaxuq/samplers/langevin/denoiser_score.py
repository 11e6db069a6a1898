"""The gradient of a prior that only its denoiser defines."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxuq.core.arrays import divide, rms, vary_like
from jaxuq.core.protocols import Shape
from jaxuq.core.pytree import pytree, replace
from jaxuq.reconstructors.plug_and_play import DenoiserPrior

POWER_STEPS = 8
SAFETY = 1.2  # on a norm that is found from below, and at one image
BOX = 100.0  # times the start's peak


@pytree
class DenoiserScore:
    """(x - D(x)) / sigma^2, and a pull back into a generous box, which keeps the chain ergodic."""

    prior: DenoiserPrior
    sigma: ArrayLike
    stiffness: Array
    box: Array

    @classmethod
    def near(cls, prior: DenoiserPrior, sigma: ArrayLike, image: Array) -> DenoiserScore:
        score = cls(prior, sigma, jnp.zeros(()), BOX * (jnp.abs(image).max() + 1))
        fixed, image = lax.stop_gradient((score, image))
        noise = jax.random.normal(jax.random.key(0), image.shape, image.dtype)
        hessian = jax.linearize(fixed.gradient, image + fixed.sigma * noise)[1]
        step = lambda _, v: hessian(divide(v, rms(v)))
        stiffness = rms(lax.fori_loop(0, POWER_STEPS, step, vary_like(noise, fixed, image)))
        return replace(score, stiffness=SAFETY * stiffness)

    def gradient(self, x: Array) -> Array:
        pull = (x - self.prior.prox(x, self.sigma**2)) / self.sigma**2
        return pull + self.stiffness * (x - jnp.clip(x, -self.box, self.box))

    def curvature(self, shape: Shape) -> Array:
        return jnp.full(shape, self.stiffness)
