"""Run a method on simulated observations of known images, and record how it did."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tqdm import tqdm

from jaxuq.calibration.calibrated import band_of
from jaxuq.calibration.scores import scratch
from jaxuq.core.backend import workers
from jaxuq.core.protocols import Observation, Shape, Uncertainty
from jaxuq.core.results import Interval
from jaxuq.core.status import Status

Simulate = Callable[[Array, Array], Observation]
Score = Callable[[Interval, Array, Array], Array]


@dataclass
class Trials:
    """One row for each image, one column for each value of the target."""

    scores: np.ndarray
    band: np.ndarray  # how many band edges the estimate exceeds
    true_level: np.ndarray  # how many source levels the truth exceeds
    failed: np.ndarray
    status: Status
    is_image: bool

    def holding(self, first: int, last: int) -> int:
        """How many images have a value in these bands."""
        return sum(((first <= row) & (row <= last)).any() for row in self.band)

    def reaching(self, level: int) -> int:
        """How many truths have a value at this level or above."""
        return sum(row.max() >= level for row in self.true_level)


def images(truths: Any, shape: Shape) -> Iterator[np.ndarray]:
    """The images, one by one, of an array or of an iterable of images or batches."""
    if isinstance(truths, Iterator):
        raise TypeError(
            "the truths are read more than once: pass an array or a list, not an iterator"
        )
    for item in truths:
        batch = np.asarray(item)
        if batch.shape != shape and batch.shape[1:] != shape:
            raise ValueError(f"a truth has shape {batch.shape}, but the images are {shape}")
        if np.iscomplexobj(batch) or not np.isfinite(batch).all():
            raise ValueError("a truth holds NaN, infinite or complex values")
        yield from batch.reshape(-1, *shape)


def count_images(truths: Any, shape: Shape) -> int:
    return sum(1 for _ in images(truths, shape))


def run_trials(
    key: Array,
    method: Uncertainty,
    obs: Observation,
    truths: Any,
    count: int,
    target: Any,
    score: Score,
    simulate: Simulate | None,
    edges: tuple[float, ...],
    levels: tuple[float, ...],
    progress: bool,
) -> Trials:
    def trial(job: tuple[int, np.ndarray]) -> Any:
        noise_key, method_key = jax.random.split(jax.random.fold_in(key, job[0]))
        truth = jnp.asarray(job[1], obs.dtype)
        seen = _simulate(obs, noise_key, truth) if simulate is None else simulate(noise_key, truth)
        interval = method(method_key, seen)
        if not isinstance(interval, Interval):
            raise TypeError("the method must return an Interval; wrap a Sampler in Spread")
        return jax.device_get(_judge(score, interval, truth, target, seen.noise, edges, levels))

    jobs = enumerate(images(truths, obs.shape))
    results = _in_parallel(trial, jobs, workers(obs.shape))
    results = iter(tqdm(results, "calibrating", count, unit="image", disable=not progress))
    first = next(results)
    rows = [scratch((count, column.size), column.dtype) for column in first[:3]]
    failed, statuses = np.zeros(count, bool), Status()
    for index, (*columns, status) in enumerate(itertools.chain([first], results)):
        for row, column in zip(rows, columns, strict=True):
            row[index] = column.ravel()
        failed[index], statuses = not status.ok, statuses | status
    return Trials(rows[0], rows[1], rows[2], failed, statuses, first[0].shape == obs.shape)


def _in_parallel(function: Callable[[Any], Any], jobs: Iterable[Any], count: int) -> Iterator[Any]:
    """`map`, in order, with few jobs in flight. The first runs alone, to compile only once."""
    jobs = iter(jobs)
    yield function(next(jobs))
    with ThreadPoolExecutor(count) as pool:
        running = collections.deque[Any]()
        for job in jobs:
            running.append(pool.submit(function, job))
            if len(running) > count:
                yield running.popleft().result()
        yield from (future.result() for future in running)


@jax.jit
def _simulate(obs: Observation, key: Array, truth: Array) -> Observation:
    return obs.simulate(key, truth)


@functools.partial(jax.jit, static_argnums=0)
def _judge(
    score: Score,
    interval: Interval,
    truth: Array,
    target: Any,
    noise: Array,
    edges: Any,
    levels: Any,
) -> tuple[Array, Array, Array, Status]:
    value = truth if target is None else target(truth)
    if value.shape != interval.center.shape:
        raise ValueError(
            f"the intervals have shape {interval.center.shape} but the target {value.shape}; "
            "give the method and calibrate the same target"
        )
    if value.shape != truth.shape:
        edges = levels = ()
    status = interval.status | Status.of(interval.center)
    band = band_of(interval.center, noise, jnp.asarray(edges)).astype(jnp.uint8)
    level = band_of(value, noise, jnp.asarray(levels)).astype(jnp.uint8)
    return jnp.where(status.ok, score(interval, value, noise), jnp.inf), band, level, status
