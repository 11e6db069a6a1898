"""Count what the model cannot explain as noise: off-resonance, beam hardening, rings."""

import math

import jax

from jaxuq.defaults import default_prior, fixed_steps
from jaxuq.observations.measurements import Measurements

STEPS = 30
TOLERATED = 2.0  # a short fit of a real image leaves a little more than that of its smooth estimate


def allowing_for_misfit(obs: Measurements) -> tuple[Measurements, float]:
    """The observation with its variance raised by the misfit if that is large, and that factor.

    The misfit is the chi-squared of a short fit, over that on data simulated from its image.
    """
    solve = fixed_steps(default_prior(obs), STEPS)
    compressed = obs.compress() if obs.is_compressible else None
    fit = lambda seen: solve(seen if compressed is None else seen.anchor(compressed, None)).image
    image = fit(obs)
    replica = obs.simulate(jax.random.key(0), image)
    ratio = float(obs.chi2(image) / max(replica.chi2(fit(replica)), obs.dof))
    if not ratio > TOLERATED:
        return obs, 1.0
    return obs.noisier(math.sqrt(ratio)), ratio
