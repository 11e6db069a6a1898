"""From a shear map to an observation, and the two linear mass maps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.arrays import blurred
from jaxuq.core.checks import require_count
from jaxuq.core.noise import weights_of
from jaxuq.core.protocols import require_linear
from jaxuq.core.pytree import is_traced
from jaxuq.lensing.shear import ReducedShear, Shear
from jaxuq.observations.measurements import Measurements
from jaxuq.priors.gaussian import GaussianPrior
from jaxuq.samplers.gaussian import GaussianPosterior


class Modes(NamedTuple):
    e: Array  # the convergence
    b: Array  # noise and systematics alone, unless the sign of gamma2 is wrong


def observe(
    shear: Any, sigma: Any, *, pad: int = 0, reduced: bool = False, variance: Any = None
) -> Measurements:
    """The Measurements of a convergence map.

    Args:
        shear: gamma1 + i gamma2, as [y, x]. Give None, and a map of sigma, to simulate.
        sigma: The SD of each component, for all pixels or each. It is 0 or infinite where masked.
        pad: Masked pixels to add on each side, for a field that is not periodic. The map grows by
            them, and they hold the mass outside the field that shears it.
        reduced: Whether it is the reduced shear, gamma / (1 - kappa), which is not linear.
        variance: The prior's `power_spectrum`, on the padded grid. By default it is fitted.
    """
    if shear is None:
        if np.ndim(sigma) != 2:
            raise ValueError("with no shear, sigma sets the shape: give a map of it")
        shear = np.zeros(np.shape(sigma), np.complex64)
    require_shear(shear)
    require_count("pad", pad, 0)
    if pad > max(np.shape(shear)):
        raise ValueError(f"pad must be at most the map's width, not {pad}")
    weight = weights_of(sigma, shear)
    if not is_traced(shear, weight) and not np.isfinite(np.asarray(shear)[weight > 0]).all():
        raise ValueError("the shear holds NaN or infinity; set sigma to 0 there to mask them")
    shear, weight = ((jnp if is_traced(a) else np).pad(a, pad) for a in (shear, weight))
    operator: Any = (ReducedShear if reduced else Shear)(shear.shape)
    return Measurements(operator, shear, weight, prior=GaussianPrior(variance))


def require_shear(shear: Any) -> None:
    if np.ndim(shear) != 2 or not np.iscomplexobj(shear) or min(np.shape(shear)) < 2:
        raise ValueError(
            f"the shear must be one complex map, gamma1 + 1j * gamma2, not an array of shape "
            f"{np.shape(shear)} and type {jnp.result_type(np.ravel(shear)[:1])}"
        )


def kaiser_squires(shear: Any, smoothing: float = 0.0) -> Modes:
    """The E and B modes of a shear map or of its observation, with masked pixels as zero.

    E + i B = IFFT[(kx - i ky)^2 / |k|^2 FFT(gamma)] (Kaiser and Squires 1993). `smoothing` is the
    SD of a Gaussian, in pixels.
    """
    shear = shear.data if isinstance(shear, Measurements) else shear
    require_shear(shear)
    if not is_traced(shear) and not np.isfinite(shear).all():
        raise ValueError("the shear holds NaN or infinity; set masked pixels to 0")
    if not is_traced(smoothing) and not 0 <= smoothing < np.inf:
        raise ValueError(f"smoothing must be a number of pixels, not {smoothing}")
    return _modes(jnp.asarray(shear), smoothing)


@jax.jit
def _modes(shear: Array, smoothing: Array) -> Modes:
    modes = blurred(Shear(shear.shape).modes(shear), smoothing)
    return Modes(modes.real, modes.imag)


def wiener(obs: Measurements, variance: Any = None) -> Array:
    """The posterior mean under a Gaussian prior: of this `power_spectrum`, or the observation's.

    It is (A^H W A + C^-1)^-1 A^H W y, for the prior's covariance C.
    """
    require_linear(obs, "the Wiener filter")
    own = obs.prior if isinstance(obs.prior, GaussianPrior) else GaussianPrior()
    mean = GaussianPosterior(own if variance is None else GaussianPrior(variance)).mean(obs)
    if not is_traced(mean):
        mean.status.check()
    return mean.image
