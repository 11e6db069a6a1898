"""The reconstruction to use when you have no reason to choose another."""

from typing import Any

import jax

from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import is_traced
from jaxuq.core.results import Estimate
from jaxuq.priors.multiscale import MultiscalePrior
from jaxuq.priors.positive import Positive
from jaxuq.priors.wavelet import WaveletPrior
from jaxuq.reconstructors.major_cycles import MajorCycles
from jaxuq.reconstructors.map import MAP

CYCLE_STEPS = 60
COARSEST = 64  # pixels a side
REFINING = 4e-3  # a tolerance: from a good start, all that still moves is a slow drift


def default_prior(obs: Observation) -> Any:
    prior = getattr(obs, "prior", None)
    if prior is None:
        prior = MultiscalePrior() if len(obs.shape) == 2 else WaveletPrior()
    return Positive(prior) if getattr(obs, "nonnegative", False) else prior


def fixed_steps(prior: Any, steps: int) -> MAP:
    return MAP(prior, tolerance=0, max_steps=steps)


def default_cycles(obs: Observation) -> MajorCycles:
    return MajorCycles(fixed_steps(default_prior(obs), CYCLE_STEPS))


def reconstruct(obs: Any) -> Estimate:
    """The MAP image under the observation's own prior, or else a multiscale one for radio skies.

    It is positive if the observation says that it is.

    Fourier measurements are compressed first, and anchored again at a rough image, so the answer
    keeps its digits at any dynamic range. A wide field takes a few major cycles, and a CT
    slice of limited angle starts from one of half the resolution.

    Raises:
        MethodFailed: The solver failed. Under a JAX transformation only the status says so.
    """
    prior, start = default_prior(obs), None
    compressed = obs.compress() if getattr(obs, "is_compressible", False) else obs
    if getattr(compressed, "has_approximation", False):
        estimate = default_cycles(obs)(compressed)
    elif _lacks_a_wedge(obs):
        start = jax.image.resize(reconstruct(obs.coarsen()).image, obs.shape, "linear")
        estimate = MAP(prior, tolerance=REFINING)(obs, start)
    else:
        if compressed is not obs:
            start = fixed_steps(prior, 50)(compressed).image
            compressed = obs.anchor(compressed, jax.lax.stop_gradient(start))
        estimate = MAP(prior)(compressed, start)
    if not is_traced(estimate):
        estimate.status.check()
    return estimate


def _lacks_a_wedge(obs: Any) -> bool:
    """A solver fills one slowly, and the more slowly the more pixels there are."""
    if is_traced(obs) or not hasattr(getattr(obs, "operator", None), "coarser"):
        return False
    return obs.operator.share_of_angles < 0.8 and min(*obs.shape, obs.data.shape[1]) >= 2 * COARSEST
