"""Count what the model cannot explain as noise: wrong weights, off-resonance, beam hardening."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxuq.defaults import default_prior, fixed_steps

STEPS = 30
TOLERATED = 2.0  # a short fit of a real image leaves a little more than that of its smooth estimate
BEYOND_WORST = 1.2  # times the largest chi-squared that a true image's data leave
ROUNDS = 5
RAISED = "The data's misfit is {:.3g} times the noise's variance, which was raised to match."


def allowing_for_misfit(obs: Any) -> tuple[Any, float]:
    """The observation with its variance raised by the misfit if that is large, and that factor.

    The misfit is the chi-squared of a short fit, over that on data simulated from its image.
    """
    fit = _short_fit(obs)
    image = fit(obs)
    replica = obs.simulate(jax.random.key(0), image)
    ratio = float(obs.chi2(image) / max(replica.chi2(fit(replica)), obs.dof))
    if not ratio > TOLERATED:
        return obs, 1.0
    return obs.noisier(math.sqrt(ratio)), ratio


def fitting_like(obs: Any, truths: Sequence[Any]) -> tuple[Any, float]:
    """Likewise, until a short fit leaves no more of the data than of those made from `truths`."""
    factor = 1.0
    for _ in range(ROUNDS):  # a fit takes up less of the noise as that rises
        fit, keys = _short_fit(obs), jax.random.split(jax.random.key(0), len(truths))
        found, *usual = (
            float(seen.chi2(fit(seen)))
            for seen in (obs, *map(obs.simulate, keys, truths, strict=True))
        )
        if not found > (BEYOND_WORST * max(usual) if factor == 1 else np.percentile(usual, 75)):
            break
        ratio = found / float(np.median(usual))
        if not hasattr(obs, "noisier"):
            raise ValueError(
                f"a fit leaves {ratio:.3g} times the chi-squared that it does on the truths: mend "
                "the weights or the operator, or give the Measurements, whose noise can be raised"
            )
        obs, factor = obs.noisier(math.sqrt(ratio)), factor * ratio
    return obs, factor


def _short_fit(obs: Any) -> Any:
    """For any observation by this instrument."""
    solve = fixed_steps(default_prior(obs), STEPS)
    compressed = obs.compress() if getattr(obs, "is_compressible", False) else None
    return lambda seen: solve(seen if compressed is None else seen.anchor(compressed, None)).image
