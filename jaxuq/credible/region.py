"""The credible region about a MAP image (Pereyra 2017)."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from scipy.special import gammainccinv

from jaxuq.core.arrays import dot
from jaxuq.core.checks import require_choice, require_probability, require_shape
from jaxuq.core.protocols import Observation, Prior, require_linear, require_real
from jaxuq.core.pytree import is_traced, pytree, replace, static
from jaxuq.core.results import Estimate
from jaxuq.core.status import Status
from jaxuq.priors.lines import rise
from jaxuq.reconstructors.map import MAP
from jaxuq.reconstructors.problem import Problem

THRESHOLDS = ("pereyra", "gamma")


@pytree
class Region:
    """The images whose U = chi2 / 2 + g is at most `allowance` over that of the MAP image.

    They hold at least 1 - alpha of the posterior.
    """

    image: Array  # the MAP
    problem: Problem  # the noise is the unit of this and the next two
    center: Array
    descent: Array  # of the data term, there
    unit: Array
    status: Status
    allowance: float = static()

    @jax.jit
    def excess(self, x: Array) -> Array:
        """U(x) - U(image). It is summed from differences, so U's own size costs no digits."""
        require_shape("the image", x, self.center.shape)
        wall = jnp.where(self.problem.positive & (x < 0).any(), jnp.inf, 0)
        return self.excess_after((x - self.image) / self.unit) + wall

    def contains(self, x: Array) -> Array:
        """Whether the image x lies in the region."""
        return self.excess(x) <= self.allowance

    def excess_after(self, move: Array) -> Array:
        """`excess`, for a move in units of the noise, and without the constraint."""
        data = dot(move, self.problem.obs.normal(move) / 2 - self.descent)
        return data + rise(self.problem.prior, self.center, self.center + move)


def credible_region(
    prior: Prior | MAP, obs: Observation, alpha: float = 0.01, *, threshold: str = "pereyra"
) -> Region:
    """Find the MAP image, and a region about it that holds at least 1 - alpha of the posterior.

    It is {x: U(x) - min U <= allowance}, for U = chi2 / 2 + g and N pixels (Pereyra 2017).

    Args:
        prior: A convex prior, or a `MAP` of one if you wish to choose its solver.
        threshold: "pereyra" allows N + sqrt(16 N ln(3 / alpha)). "gamma" allows the 1 - alpha
            quantile of Gamma(N, 1), which is the sharpest that holds for every convex U.

    Raises:
        ValueError: The prior is not convex, or the MAP has a fixed number of steps.
        MethodFailed: The MAP did not converge. Under a JAX transformation only the status says so.
    """
    method = convex_map(prior)
    limit = allowance(math.prod(obs.shape), alpha, threshold)
    estimate = method(obs)
    if not is_traced(estimate):
        estimate.status.ignoring_range().check()
    return replace(region_about(estimate, method.prior, obs), allowance=limit)


@jax.jit
def region_about(estimate: Estimate, prior: Any, obs: Observation) -> Region:
    """With no allowance yet."""
    require_linear(obs, "a credible region")
    require_real(obs, "a credible region")
    problem, center = Problem.of(obs, prior, obs.noise), estimate.image / obs.noise
    is_convex = getattr(prior, "is_convex", False)
    status = estimate.status | Status(not_convex=jnp.logical_not(is_convex))
    return Region(estimate.image, problem, center, problem.descent(center), obs.noise, status, 0.0)


def require_region(region: Any) -> None:
    if not isinstance(region, Region):
        raise TypeError(f"give the result of credible_region, not a {type(region).__name__}")


def convex_map(prior: Prior | MAP) -> MAP:
    method = prior if isinstance(prior, MAP) else MAP(prior)
    is_convex, tolerance = getattr(method.prior, "is_convex", False), method.stop.tolerance
    if not is_traced(is_convex) and not is_convex:
        raise ValueError(
            "a credible region is bounded only for a convex prior, and this one is not: use "
            "MultiscalePrior(power=1), or declare is_convex = True on a convex prior of your own"
        )
    if not is_traced(tolerance) and float(tolerance) == 0:
        raise ValueError("a credible region needs a converged MAP, so a tolerance above 0")
    return method


def allowance(unknowns: int, alpha: float, threshold: str = "pereyra") -> float:
    """A bound on the 1 - alpha quantile of U - min U under the posterior, for any convex U."""
    require_level(alpha, threshold)
    if threshold == "gamma":
        return float(gammainccinv(unknowns, alpha))
    if alpha <= 4 * math.exp(-unknowns / 3):
        raise ValueError(
            f"Pereyra's threshold does not hold for {unknowns} pixels at alpha {alpha}; use "
            'threshold="gamma"'
        )
    return unknowns + math.sqrt(16 * unknowns * math.log(3 / alpha))


def require_level(alpha: float, threshold: str) -> None:
    require_choice("threshold", threshold, THRESHOLDS)
    if is_traced(alpha):
        raise ValueError(f"alpha must be a plain number between 0 and 1, not {alpha}")
    require_probability(alpha=alpha)
