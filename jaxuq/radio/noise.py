"""The scale of the noise, from the data: weights in files are often far from 1 / variance."""

import math
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.spatial import KDTree

from jaxuq.observations.compressed import Compressed
from jaxuq.observations.measurements import Measurements
from jaxuq.radio.visibilities import Visibilities
from jaxuq.reconstructors.map import MAP

MAX_PAIRS = 50_000
MAX_ROUNDS = 10
SETTLED, UNSETTLED = 0.05, 0.2  # relative changes of the variance in a round
MIN_SAMPLES = 200  # a model can absorb the noise of fewer
MAX_DYNAMIC_RANGE = 1e6  # of dirty peak to noise; float32 rounding is the noise beyond it


class Fit(NamedTuple):
    measurements: Measurements  # with the weights corrected
    compressed: Compressed  # anchored at the model
    model: Array
    is_measured: bool  # if not, the noise is only an upper limit
    is_noiseless: bool  # rounding and the solver limit the fit, not the data
    misfit: float  # the variance over that between neighbouring residuals


def whiten(vis: Visibilities, is_known: bool = False) -> tuple[Visibilities, float]:
    """The visibilities in units of a first estimate of the image's noise, and that unit."""
    share = np.asarray(vis.weight / np.max(vis.weight), float)
    share, data = share / share.sum(), np.asarray(vis.data, complex)
    signal = math.sqrt(np.sum(share * np.abs(data) ** 2))
    if signal == 0:
        raise ValueError("every visibility is zero")
    if is_known:
        scatter = float(np.sum(vis.weight)) ** -0.5
    else:
        scatter = math.sqrt(neighbour_variance(np.asarray(vis.uvw)[:, :2], data, share))
    unit = max(scatter, signal / MAX_DYNAMIC_RANGE)
    return Visibilities(vis.uvw, data / unit, share), unit


def neighbour_variance(points: np.ndarray, data: np.ndarray, weight: np.ndarray) -> float:
    """Variance over 1 / weight, from differences of samples that nearly coincide in (u, v).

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


def fit_noise(key: Array, obs: Measurements, solve: MAP, bank: int, is_known: bool = False) -> Fit:
    """Scale the weights until the fit leaves as much of the data as it leaves of simulated data.

    A model absorbs some noise and misses some sky; the simulation allows for both. If the noise
    `is_known`, the weights stay as they are.
    """
    bank_key, noise_key = jax.random.split(key)
    compressed = obs.compress(bank_key, draws=bank)
    least = float(np.abs(compressed.anchor_residual).max()) / MAX_DYNAMIC_RANGE
    for _ in range(MAX_ROUNDS):
        estimate = solve(compressed)
        estimate.status.check()
        model = estimate.image
        ratio = 1.0
        if not is_known:
            simulated = obs.simulate(noise_key, model)
            replica = solve(simulated.anchor(compressed, model)).image
            ratio = float(obs.chi2(model)) / float(simulated.chi2(replica))
        ratio = max(ratio, (least / float(obs.noise)) ** 2)
        obs = Measurements(obs.operator, obs.data, np.asarray(obs.weight) / ratio, nonnegative=True)
        compressed = obs.anchor(compressed, model)
        if abs(ratio - 1) < SETTLED:
            break
    residual = np.asarray(obs.data - obs.operator.forward(model))
    scatter = neighbour_variance(np.asarray(obs.operator.points), residual, np.asarray(obs.weight))
    is_measured = is_known or (abs(ratio - 1) < UNSETTLED and len(residual) >= MIN_SAMPLES)
    is_noiseless = float(obs.noise) < 3 * least
    return Fit(obs, compressed, model, is_measured, is_noiseless, 1 / scatter if scatter else 1)
