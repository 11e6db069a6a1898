"""Exact draws from a Gaussian posterior (Papandreou and Yuille 2010)."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import filter_image, vary_like, white_noise
from jaxuq.core.backend import map_images
from jaxuq.core.checks import require_count
from jaxuq.core.conjugate_gradients import conjugate_gradients
from jaxuq.core.loop import Stop, implicit
from jaxuq.core.progress import report
from jaxuq.core.protocols import Observation, require_linear
from jaxuq.core.pytree import assign, pytree, replace, static
from jaxuq.core.results import Draws, Estimate
from jaxuq.core.status import Status
from jaxuq.priors.gaussian import GaussianPrior


@pytree
class GaussianPosterior:
    """The Sampler that perturbs data and prior, and solves by conjugate gradients.

    A draw solves (A^H W A + C^-1) x = A^H W (y + noise) + C^-1 z, where z is a draw from the prior,
    of covariance C (Papandreou and Yuille 2010). `tolerance` and `max_steps` end each solve.

    Draws are exact and independent, and their `center` is the exact mean. A `Compressed`
    observation lends them noise from its bank, so give it as many images as there are draws.
    """

    prior: GaussianPrior
    stop: Stop
    draws: int = static()
    progress: bool = static()

    def __init__(
        self,
        prior: GaussianPrior,
        draws: int = 64,
        *,
        tolerance: float = 1e-4,
        max_steps: int = 20_000,
        progress: bool = False,
    ) -> None:
        if not isinstance(prior, GaussianPrior):
            raise TypeError(
                f"exact draws need a GaussianPrior; use SKROCK for {type(prior).__name__}"
            )
        require_count("draws", draws)
        assign(self, prior=prior, stop=Stop(tolerance, max_steps), draws=draws, progress=progress)

    def mean(self, obs: Observation) -> Estimate:
        """The Wiener filter."""
        exact = replace(self, draws=0)(jax.random.key(0), obs)
        return Estimate(exact.center, exact.status)

    @jax.jit
    def __call__(self, key: Array, obs: Observation) -> Draws:
        unit, zero = obs.noise, jnp.zeros(obs.shape, obs.dtype)
        require_linear(obs, "GaussianPosterior")
        obs = obs.rescale(unit)
        prior = self.prior.rescale(unit).adapt(obs)
        obs, prior, stop, key = vary_like((obs, prior, self.stop, key))
        precision = prior.curvature(obs.shape)
        fixed = lax.stop_gradient((obs, prior))
        response = lax.stop_gradient(1 / (obs.spectrum() + precision))
        precondition = lambda x: filter_image(x, response)
        invert = lambda matvec, b: conjugate_gradients(matvec, b, precondition, stop)

        def solve(b: Array) -> tuple[Array, Status]:
            hessian = lambda x: fixed[0].normal(x) + fixed[1].gradient(x)
            x, status = invert(hessian, lax.stop_gradient(b))
            defect = lambda x: obs.normal(x) + prior.gradient(x) - b
            return implicit(
                defect, x, lambda matvec, b: invert(matvec, b)[0], is_gradient=True
            ), status

        def one(index: Array) -> tuple[Array, Status]:
            """The mean first, and then each draw's distance from it."""
            if self.progress:
                report("sampling", index, self.draws)
            noise = perturbation(jax.random.fold_in(key, index), obs, precision)
            return solve(jnp.where(index == 0, obs.residual(zero), noise))

        images, status = map_images(one, self.draws + 1, obs.shape)
        center, images = unit * images[0], unit * (images[0] + images[1:])
        return Draws(center, images, status.any() | Status.of(center, images))


def perturbation(key: Array, obs: Observation, precision: Array) -> Array:
    """A random image whose covariance is the posterior's precision. The noise is the unit."""
    (data_key, prior_key), zero = jax.random.split(key), jnp.zeros(obs.shape, obs.dtype)
    from_prior = filter_image(white_noise(prior_key, obs.shape, obs.dtype), precision**0.5)
    return obs.simulate(data_key, zero).residual(zero) + from_prior
