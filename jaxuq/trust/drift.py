"""Does an observation resemble those that a calibration saw? The data alone must tell."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.calibration.cases import Simulate, Simulations
from jaxuq.calibration.rules import conformal_p_value
from jaxuq.core.arrays import blurred, divide, rms
from jaxuq.core.protocols import Observation, Reconstructor
from jaxuq.core.pytree import as_pytree, pytree
from jaxuq.defaults import default_prior, fixed_steps

BLURS = (1.0, 4.0)  # pixels
NEIGHBOURS = 3
STEPS = 150


@pytree
class DriftTest:
    """Gives a p-value for "this observation is like the calibration set".

    It is p = (1 + #{s_i >= s}) / (n + 1), where a score s is the distance from the features of one
    fit to the nearest of the others. If the claim is true, p is at most a with a chance of at most
    a. It is never under 1 / (n + 1), and a large one does not show that intervals cover.
    """

    reconstructor: Reconstructor
    features: Array  # of each calibration image

    def __call__(self, obs: Observation) -> float:
        return drift_p_value(self.features, fit_features(obs, self.reconstructor(obs).image))


def drift_test(
    key: Array,
    obs: Observation,
    truths: Any,
    reconstructor: Reconstructor | None = None,
    *,
    simulate: Simulate | None = None,
) -> DriftTest:
    """The test for `truths` seen through the instrument of `obs`. The arguments are `calibrate`'s.

    It compares how well `reconstructor`, by default a MAP, fits the data, and how its image looks.
    """
    solve = as_pytree(reconstructor or fixed_steps(default_prior(obs), STEPS))
    cases = Simulations(key, lambda _, seen: solve(seen), obs, truths, simulate=simulate)
    if not len(cases):
        raise ValueError("there are no truths")
    rows = cases.map(lambda _, case: fit_features(case.obs, case.result.image))
    return DriftTest(solve, jnp.stack([*rows]))


@jax.jit
def fit_features(obs: Observation, image: Array) -> Array:
    """Logarithms of what a fit leaves of the data, and of how its image fills the field."""
    residual, size = obs.residual(image) / obs.noise, jnp.abs(image) / obs.noise
    fine, coarse = (blurred(size, sd) for sd in BLURS)
    border = jnp.ones(obs.shape).at[tuple(slice(n // 8, n - n // 8) for n in obs.shape)].set(0)
    misfit = [
        obs.chi2(image) / obs.dof,
        rms(residual),
        divide(jnp.abs(residual).max(), rms(residual)),
    ]
    look = [
        divide(rms(size - fine), rms(size)),
        divide(rms(coarse), rms(fine)),
        divide(coarse.mean(), rms(coarse)),
        divide(jnp.sum(border * size), size.sum()),
        jnp.mean(fine > 0.01 * fine.max()),
    ]
    return jnp.log(jnp.stack(misfit + look) + 0.03)  # a few per cent is as good as none


def drift_p_value(calibration: Any, features: Any) -> float:
    """By each one's distance to its nearest others. All are treated alike, so it is exact."""
    from scipy.spatial import KDTree  # slow to import

    points = np.vstack([calibration, features]).astype(float)
    is_usable = np.isfinite(points).all(axis=1)
    scores, points = np.full(len(points), np.inf), points[is_usable]
    if len(points) > 1:
        spread = np.diff(np.quantile(points, [0.1, 0.9], axis=0), axis=0)
        points = points / (spread + 1e-3)  # of logarithms, so in any units
        nearest = KDTree(points).query(points, min(NEIGHBOURS + 1, len(points)))[0]
        scores[is_usable] = nearest.sum(axis=1)
    return conformal_p_value(scores[:-1], scores[-1])
