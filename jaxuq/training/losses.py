"""Losses `(model, key, example) -> number`. Errors are relative, so units do not matter."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import pytree, static
from jaxuq.intervals.learned import LearnedBars
from jaxuq.networks.lipschitz import reflection_norm
from jaxuq.networks.score import ScoreNetwork
from jaxuq.priors.learned import LearnedPrior
from jaxuq.priors.multiscale import MultiscalePrior
from jaxuq.priors.positive import Positive
from jaxuq.reconstructors.map import MAP
from jaxuq.samplers.gan import GAN
from jaxuq.training.generative import CRPSLoss

BEST = 3e-5  # relative squared error: an easy example stops counting at 45 dB
FAINT = 0.3  # the weight of the error on a logarithmic scale
MISFIT = 0.05  # the weight of chi-squared
QUIET = 0.02  # times the noise's variance: a smaller error stops counting
START_STEPS, PRIOR_STEPS = 200, 60
MARGIN = 0.05  # under 1, for the squared norm


def default_loss(model: Any, key: Array, example: Any) -> Array:
    if not isinstance(example, tuple) or len(example) not in (2, 3):
        raise TypeError(
            "examples must be (observation, truth), as from Through, or (noisy, sigma, truth), as "
            "from Noisy; for any others, give a loss"
        )
    if len(example) == 3:
        loss = score_matching_loss if isinstance(model, ScoreNetwork) else DenoisingLoss()
        return loss(model, key, example)
    if isinstance(model, LearnedBars):
        return model.loss(*example)
    if isinstance(model, LearnedPrior):
        return prior_loss(model, key, example)
    return (CRPSLoss() if isinstance(model, GAN) else reconstruction_loss)(model, key, example)


def reconstruction_loss(model: Any, _key: Array, example: tuple[Observation, Array]) -> Array:
    """Minus the SNR in dB, on a linear and a logarithmic scale, plus a little of chi-squared.

    With e(a, b) = 10 log10(|a - b|^2 / |b|^2), it is about (e(x, truth) + 0.3 e(s(x), s(truth))) /
    1.3 + 0.5 log10 max(chi2 / dof, 1), where s is an arcsinh stretch. If the model offers its
    `iterates`, all count, the last ones most.
    """
    obs, truth = example
    images = model.iterates(obs) if hasattr(model, "iterates") else model(obs).image[None]
    peak = jnp.maximum(jnp.abs(truth).max(), obs.noise)
    knee = jnp.maximum(1e-3 * peak, 0.3 * obs.noise)
    stretch = lambda x: jnp.arcsinh(x / knee)
    errors = _decibels(images / peak, truth / peak)
    errors += FAINT * _decibels(stretch(images), stretch(truth))
    weights = np.arange(1, len(images) + 1, dtype=np.float32) ** 3
    misfit = 10 * jnp.log10(jnp.maximum(obs.chi2(images[-1]) / obs.dof, 1))
    return jnp.sum(errors * weights / weights.sum()) / (1 + FAINT) + MISFIT * misfit


def prior_loss(prior: LearnedPrior, key: Array, example: tuple[Observation, Array]) -> Array:
    """`reconstruction_loss` of the MAP image, with its implicit gradient.

    That gradient blames the prior for whatever the solver left undone, and training then goes
    astray. So the solver starts from the image of a prior that is cheap to converge.
    """
    cheap = Positive(MultiscalePrior()) if prior.nonnegative else MultiscalePrior()
    start = MAP(cheap, tolerance=0, max_steps=START_STEPS)(example[0]).image
    solve = MAP(prior, tolerance=0, max_steps=PRIOR_STEPS)
    return reconstruction_loss(lambda obs: solve(obs, start), key, example)


@pytree
class DenoisingLoss:
    """Minus the gain in dB, plus `penalty` times how far 2 D - I is from being non-expansive.

    That is 10 log10(mean (D(noisy) - truth)^2 / sigma^2 + 0.02) + penalty max(|J|^2 - 0.95, 0)
    (Pesquet et al. 2021). The Jacobian J of 2 D - I is taken at a random point between the truth
    and the noisy image, and its norm by `power_steps` power steps.
    """

    penalty: float = static(default=0.0)
    power_steps: int = static(default=5)

    def __call__(self, denoiser: Any, key: Array, example: tuple[Array, Array, Array]) -> Array:
        noisy, sigma, truth = example
        loss = 10 * jnp.log10(jnp.mean(((denoiser(noisy, sigma) - truth) / sigma) ** 2) + QUIET)
        if not self.penalty:
            return loss
        place_key, start_key = jax.random.split(key)
        between = truth + jax.random.uniform(place_key) * (noisy - truth)
        norm = reflection_norm(start_key, denoiser, between, sigma, self.power_steps)
        return loss + self.penalty * jax.nn.relu(norm**2 - (1 - MARGIN))


def score_matching_loss(denoiser: Any, _key: Array, example: tuple[Array, Array, Array]) -> Array:
    """The mean of (sigma score + Z)^2 (Vincent 2011). Only its minimiser is the true score."""
    noisy, sigma, truth = example
    return jnp.mean(((denoiser(noisy, sigma) - truth) / sigma) ** 2)


def _decibels(images: Array, truth: Array) -> Array:
    """An empty truth counts as one pixel of 1."""
    error = jnp.sum((images - truth) ** 2, axis=(-2, -1)) / jnp.maximum(jnp.sum(truth**2), 1)
    return 10 * jnp.log10(error + BEST)
