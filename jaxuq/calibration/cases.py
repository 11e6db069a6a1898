"""A method's results on images whose truth is known, made one at a time."""

import collections
import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tqdm import tqdm

from jaxuq.core.arrays import real_valued
from jaxuq.core.backend import workers
from jaxuq.core.protocols import Observation, Shape, require_keyed
from jaxuq.core.pytree import as_pytree

Simulate = Callable[[Array, Array], Observation]


class Case(NamedTuple):
    """A method's result for one known image, and the observation that it came from."""

    result: Any  # Draws or an Interval
    truth: Any  # of what the result is for
    noise: Any  # None if it is not known
    obs: Any = None


class Cases:
    """`Simulations` or `Predictions`. None is stored: each is made again when it is needed."""

    shape: Shape
    progress: bool = False
    is_double: bool = False  # whether it holds float64, which JAX would round
    devices: Sequence[Any] = (None,)

    def __len__(self) -> int:
        raise NotImplementedError

    def map(self, function: Callable[[int, Case], Any]) -> Iterator[Any]:
        """`function(index, case)` of each in order, on several threads."""

        def one(job: tuple[int, Any]) -> Any:
            precision = jax.enable_x64(True) if self.is_double else contextlib.nullcontext()
            with precision, jax.default_device(self.devices[job[0] % len(self.devices)]):
                return function(job[0], self._case(*job))

        threads = workers(self.shape) * len(self.devices)
        results = _in_parallel(one, enumerate(self._sources()), threads)
        return iter(
            tqdm(results, "calibrating", len(self), unit="image", disable=not self.progress)
        )

    def _sources(self) -> Iterable[Any]:
        return range(len(self))

    def _case(self, index: int, source: Any) -> Case:
        raise NotImplementedError


class Simulations(Cases):
    """What a Sampler or an Uncertainty makes of `truths`, seen through the instrument of `obs`.

    The arguments are those of `calibrate`.
    """

    def __init__(
        self,
        key: Array,
        method: Any,
        obs: Observation,
        truths: Any,
        *,
        target: Callable[[Array], Array] | None = None,
        simulate: Simulate | None = None,
        progress: bool = False,
        devices: Sequence[Any] | None = None,
    ) -> None:
        require_keyed(method)
        self.devices = devices or self.devices
        self.target = as_pytree(_target_of(method, target))
        self.key, self.method, self.obs, self.truths = key, method, obs, truths
        self.simulate, self.shape, self.progress = simulate, obs.shape, progress
        self.count = sum(1 for _ in self._sources())

    def __len__(self) -> int:
        return self.count

    def _sources(self) -> Iterator[np.ndarray]:
        return each_truth(self.truths, self.obs)

    def _case(self, index: int, source: Any) -> Case:
        noise_key, method_key = jax.random.split(jax.random.fold_in(self.key, index))
        truth = jnp.asarray(source, self.obs.dtype)
        if self.simulate is None:
            seen = _simulate(self.obs, noise_key, truth)
        else:
            seen = self.simulate(noise_key, truth)
        result, value = self.method(method_key, seen), _apply(self.target, truth)
        if hasattr(result, "center") and value.shape != result.center.shape:
            raise ValueError(
                f"the intervals have shape {result.center.shape} but the target {value.shape}; "
                "give the method and calibrate the same target"
            )
        return Case(result, value, seen.noise, seen)


def each_truth(truths: Any, obs: Observation) -> Iterator[np.ndarray]:
    """The images, one by one, of an array or of an iterable of images or batches."""
    if isinstance(truths, Iterator):
        raise TypeError(
            "the truths are read more than once: pass an array or a list, not an iterator"
        )
    for item in truths:
        batch = np.asarray(item)
        if batch.shape != obs.shape and batch.shape[1:] != obs.shape:
            raise ValueError(f"a truth has shape {batch.shape}, but the images are {obs.shape}")
        if not np.isfinite(batch).all():
            raise ValueError("a truth holds NaN or infinite values")
        if np.iscomplexobj(batch) and not jnp.issubdtype(obs.dtype, jnp.complexfloating):
            raise ValueError("a truth holds complex values, but the images are real")
        yield from batch.reshape(-1, *obs.shape)


def _target_of(method: Any, target: Any) -> Any:
    method = inspect.unwrap(method)  # sees through jax.jit
    if target is None:
        return getattr(method, "target", None)
    if getattr(method, "target", target) is None:
        raise ValueError("the method's intervals are for the image; give it the same target")
    return target


def _in_parallel(function: Callable[[Any], Any], jobs: Iterable[Any], count: int) -> Iterator[Any]:
    """`map`, in order, with few jobs in flight. The first runs alone, to compile only once."""
    jobs = iter(jobs)
    yield from map(function, itertools.islice(jobs, 1))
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


@jax.jit
def _apply(target: Any, truth: Array) -> Array:
    return real_valued(truth if target is None else target(truth))
