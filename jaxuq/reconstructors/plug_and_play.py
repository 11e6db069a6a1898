"""A denoiser in place of a prior's proximal map (Venkatakrishnan et al. 2013)."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxuq.core.checks import require_arguments, require_positive, require_shape
from jaxuq.core.protocols import Denoiser, Observation
from jaxuq.core.pytree import as_pytree, assign, pytree, replace
from jaxuq.core.results import Estimate
from jaxuq.core.trained import Trained
from jaxuq.reconstructors.admm import ADMM
from jaxuq.reconstructors.map import MAP
from jaxuq.reconstructors.problem import Problem, SplittingSolver


@pytree
class DenoiserPrior:
    """The prior whose proximal map with step s is `denoiser(x, sqrt(strength s))`."""

    denoiser: Any
    strength: ArrayLike
    unit: ArrayLike = 1.0  # of x, in those that the denoiser takes

    def prox(self, x: Array, step: ArrayLike) -> Array:
        image = self.denoiser(self.unit * x, self.unit * jnp.sqrt(self.strength * step))
        require_shape("the denoiser's result", image, x.shape)
        return image / self.unit

    def potential(self, x: Array) -> Array:
        raise TypeError("a denoiser has no potential")

    def adapt(self, obs: Observation) -> DenoiserPrior:
        return replace(self, denoiser=prepared(self.denoiser))

    def rescale(self, s: ArrayLike) -> DenoiserPrior:
        return replace(self, unit=self.unit * s)


@pytree
class PnP:
    """The Reconstructor that runs `solver` to its fixed point with any `denoiser(image, sigma)`.

    The denoiser takes the place of the prior's proximal map (Venkatakrishnan et al. 2013), as in x
    <- denoiser(x - step gradient(x), sigma). The solver is `ADMM()` unless it is given as `FISTA()`
    or `ForwardBackward()`; `tolerance` and `max_steps` are as for `MAP`.

    sigma^2 is `strength` times the solver's step, which comes from the observation. With strength
    1, a proximal map as denoiser gives the MAP image, and `FISTA()` has the noise level of AIRI
    (Terris et al. 2022). That is the default, but for `ADMM()`, whose long steps need 3 for a
    learned denoiser to fit the data no closer than the noise. Derivatives are implicit.
    """

    method: Any

    def __init__(
        self,
        denoiser: Denoiser,
        solver: SplittingSolver | None = None,
        *,
        strength: float | None = None,
        tolerance: float | None = None,
        max_steps: int = 5000,
    ) -> None:
        require_arguments("the denoiser", denoiser, "image", "sigma")
        if solver is not None and not hasattr(solver, "step_size"):
            raise TypeError(f"solver must be ADMM(), ForwardBackward() or FISTA(), not {solver!r}")
        require_positive(strength=strength)
        solver = solver or ADMM()
        if strength is None:
            strength = 3.0 if isinstance(solver, ADMM) else 1.0
        prior = DenoiserPrior(as_pytree(denoiser), strength)
        assign(self, method=MAP(prior, solver, tolerance=tolerance, max_steps=max_steps))

    @jax.jit
    def __call__(self, obs: Observation, start: Array | None = None) -> Estimate:
        estimate = self.method(obs, start)
        if not self.trained.ranges:
            return estimate
        status = self.trained.status(self._conditions(*lax.stop_gradient((obs, estimate.image))))
        return Estimate(estimate.image, estimate.status | status)

    @property
    def trained(self) -> Trained:
        """What the denoiser was trained on."""
        return getattr(self.method.prior.denoiser, "trained", Trained())

    def conditions(self, obs: Observation) -> dict[str, Array]:
        """What is compared with the denoiser's trained range, at the fixed point."""
        return self._conditions(obs, self.method(obs).image)

    def _conditions(self, obs: Observation, image: Array) -> dict[str, Array]:
        return self.method.prior.denoiser.conditions(image, self.sigma(obs))

    def sigma(self, obs: Observation) -> Array:
        """The noise level that the denoiser is given in the end, in the image's units."""
        step = self.method.solver.step_size(Problem.of(obs, self.method.prior, obs.noise))
        return obs.noise * jnp.sqrt(self.method.prior.strength * step)


def prepared(denoiser: Any) -> Any:
    """With the work done that would be the same in every step."""
    return denoiser.prepared() if hasattr(denoiser, "prepared") else denoiser
