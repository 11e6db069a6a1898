"""The scale of the noise, from the data: weights in files are often far from 1 / variance."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.spatial import KDTree

from jaxuq.core.pytree import replace
from jaxuq.defaults import default_cycles
from jaxuq.observations.compressed import Compressed
from jaxuq.radio.between_pixels import needs_pedestal, pedestal, raised
from jaxuq.radio.visibilities import Visibilities
from jaxuq.reconstructors.map import MAP

MAX_PAIRS = 50_000
MAX_ROUNDS = 10
SETTLED, UNSETTLED = 0.05, 0.2  # relative changes of the variance in a round
MIN_SAMPLES = 200  # a model can absorb the noise of fewer
MAX_DYNAMIC_RANGE = 1e6  # of dirty peak to noise; float32 rounding is the noise beyond it


class Fit(NamedTuple):
    measurements: Any  # or a stream; with the weights corrected
    compressed: Compressed  # anchored at the model
    model: Array
    is_measured: bool  # if not, the noise is only an upper limit
    is_noiseless: bool  # rounding and the solver limit the fit, not the data
    misfit: float  # the variance over that between neighbouring residuals
    base: Array | None  # the pedestal, if points lie between pixels


def whiten(vis: Any, is_known: bool = False) -> tuple[Any, float]:
    """The visibilities in units of a first estimate of the image's noise, and that unit."""
    total, some, first = vis.total_weight, vis.scattered, vis.leading
    signal = math.sqrt(np.average(np.abs(some.data) ** 2, weights=some.weight))
    if signal == 0:
        raise ValueError("every visibility is zero")
    if is_known:
        scatter = total**-0.5
    else:
        scatter = math.sqrt(neighbour_variance(first.uvw, first.data, first.weight / total))
    unit = max(scatter, signal / MAX_DYNAMIC_RANGE)
    return vis.scaled(1 / unit, 1 / total), unit


def neighbour_variance(points: np.ndarray, data: np.ndarray, weight: np.ndarray) -> float:
    """Variance over 1 / weight, from differences of samples that nearly coincide in (u, v, w).

    The sky and slow gain errors nearly cancel in them. What is left of those makes it too high.
    """
    if len(data) < 2:
        raise ValueError("one visibility is too few to measure the noise")
    first = np.arange(0, len(data), -(-len(data) // MAX_PAIRS))
    distance, nearest = KDTree(points, balanced_tree=False).query(points[first], k=2)
    second = np.where(nearest[:, 0] == first, nearest[:, 1], nearest[:, 0])
    close = distance[:, 1] <= np.median(distance[:, 1])
    first, second = first[close], second[close]
    squares = np.abs(data[first] - data[second]) ** 2 / (1 / weight[first] + 1 / weight[second])
    return float(np.median(squares) / (2 * math.log(2)))  # the median of chi-squared with 2 dof


def fit_noise(
    key: Array, obs: Any, first: Visibilities, cell: float, solve: MAP, bank: int, is_known: bool
) -> Fit:
    """Scale the weights until the fit leaves as much of the data as it leaves of simulated data.

    A model absorbs some noise and misses some sky; the simulation allows for both. If the noise
    `is_known`, the weights stay as they are. `first` are the leading samples of `obs`.
    """
    bank_key, noise_key = jax.random.split(key)
    compressed, factor = obs.compress(bank_key, draws=bank), 1.0
    model, base = compressed.anchor, None
    least = float(np.abs(compressed.anchor_residual).max()) / MAX_DYNAMIC_RANGE

    def fitted(seen: Compressed) -> Array:
        offset = 0 * model if base is None else base
        seen, is_wide = raised(seen, offset), seen.has_approximation
        estimate = default_cycles(obs)(seen, model + offset) if is_wide else solve(seen)
        estimate.status.check()
        return estimate.image - offset

    for _ in range(MAX_ROUNDS):
        compressed, ratio = obs.anchor(compressed, model := fitted(compressed)), 1.0
        if base is None and needs_pedestal(compressed.approximate, solve):
            base = pedestal(model)
            compressed = obs.anchor(compressed, model := fitted(compressed))
        if not is_known:
            simulated = compressed.approximate.simulate(noise_key, model)
            ratio = float(compressed.anchor_chi2) / float(simulated.chi2(fitted(simulated)))
        ratio = max(ratio, (least / float(obs.noise)) ** 2)
        obs, compressed = (each.noisier(math.sqrt(ratio)) for each in (obs, compressed))
        factor *= ratio
        if abs(ratio - 1) < SETTLED:
            break
    residual = residuals(first, model, cell)
    scatter = neighbour_variance(first.uvw, residual.data, first.weight / factor)
    is_measured = is_known or (abs(ratio - 1) < UNSETTLED and first.count >= MIN_SAMPLES)
    is_noiseless = float(obs.noise) < 3 * least
    return Fit(
        obs, compressed, model, is_measured, is_noiseless, 1 / scatter if scatter else 1, base
    )


def residuals(vis: Visibilities, model: Array, cell: float) -> Visibilities:
    predicted = vis.observe(model.shape, cell).operator.forward(model)
    return replace(vis, data=vis.data - np.asarray(predicted))
