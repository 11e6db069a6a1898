"""Observations and priors inside numpyro models."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.checks import require_shape
from jaxuq.core.protocols import Observation, Prior
from jaxuq.priors.positive import Positive

try:
    import numpyro
    from numpyro.distributions import ImproperUniform, constraints
except ImportError as error:
    raise ImportError('this needs numpyro: pip install "jaxuq[numpyro]"') from error

__all__ = ["image", "likelihood"]


def likelihood(name: str, obs: Observation, image: Array, noise_factor: ArrayLike = 1.0) -> None:
    """Condition the model on the data, as those of `image`.

    It adds -chi2 / (2 f^2) - dof ln f to the log density. The `noise_factor` f multiplies every
    noise SD, and may be sampled too.
    """
    require_shape("the image", image, obs.shape)
    numpyro.factor(name, -obs.chi2(image) / (2 * noise_factor**2) - obs.dof * jnp.log(noise_factor))


def image(name: str, prior: Prior, obs: Observation) -> Array:
    """An image with this prior, whose settings must not be sampled: its normaliser is left out.

    The site `name` holds it. What NUTS moves is the image over `obs.noise`, so any units will do.
    """
    prior = prior.adapt(obs)
    support = constraints.positive if isinstance(prior, Positive) else constraints.real
    x = obs.noise * numpyro.sample(f"{name}_over_noise", ImproperUniform(support, (), obs.shape))
    numpyro.factor(f"{name}_prior", -prior.potential(x))
    return numpyro.deterministic(name, x)
