"""The equivariant bootstrap (Tachella and Pereyra 2024)."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxuq.core.backend import batch_size, map_images
from jaxuq.core.checks import require_positive
from jaxuq.core.protocols import Observation, Reconstructor
from jaxuq.core.pytree import as_pytree, assign, is_traced, pytree, static
from jaxuq.core.results import Draws, Estimate
from jaxuq.core.status import Status
from jaxuq.samplers.transforms import SYMMETRIES, Transform

Refine = Callable[[Observation, Array], Estimate]


@pytree
class Bootstrap:
    """The Sampler T^-1 F(A T F(y) + noise), for a reconstructor F and random transforms T.

    This is the equivariant bootstrap of Tachella and Pereyra (2024). Transforms move the estimate
    into directions that the instrument does not see. With none, this is the parametric bootstrap.
    If given, `refine(obs, start)` reconstructs the draws in place of F, from the transformed
    estimate; a `MAP` of a few fixed steps makes them cheap.
    """

    reconstructor: Reconstructor
    transforms: tuple[Transform, ...]
    refine: Refine | None
    draws: int = static()

    def __init__(
        self,
        reconstructor: Reconstructor,
        draws: int = 32,
        transforms: Sequence[Transform] = SYMMETRIES,
        *,
        refine: Refine | None = None,
    ) -> None:
        require_positive(draws=draws)
        assign(self, reconstructor=as_pytree(reconstructor), refine=as_pytree(refine))
        assign(self, transforms=tuple(map(as_pytree, transforms)), draws=draws)

    def __call__(self, key: Array, obs: Observation) -> Draws:
        estimate = self.reconstructor(obs)
        if is_traced(self, key, obs, estimate) or batch_size(obs.shape) > 1:
            images, status = self._all_draws(key, obs, estimate.image)
        else:
            # Called eagerly, the reconstructor is compiled once and need not even be in JAX.
            replicas = [self._draw(key, i, obs, estimate.image) for i in range(self.draws)]
            images, status = jax.tree.map(lambda *leaves: np.stack(leaves), *replicas)
        return _gather(estimate, images, status)

    @jax.jit
    def _all_draws(self, key: Array, obs: Observation, image: Array) -> tuple[Array, Status]:
        return map_images(lambda index: self._draw(key, index, obs, image), self.draws, obs.shape)

    def _draw(self, key: Array, index: Any, obs: Observation, image: Array) -> tuple[Array, Status]:
        key = jax.random.fold_in(key, index)
        seen, sky = _observe(self.transforms, key, obs, image)
        replica = self.reconstructor(seen) if self.refine is None else self.refine(seen, sky)
        return _undo(self.transforms, key, replica.image), replica.status


@jax.jit
def _observe(
    transforms: Sequence[Transform], key: Array, obs: Observation, sky: Array
) -> tuple[Observation, Array]:
    for index, transform in enumerate(transforms):
        sky = transform(jax.random.fold_in(key, index), sky)
    return obs.simulate(jax.random.fold_in(key, len(transforms)), sky), sky


@jax.jit
def _undo(transforms: Sequence[Transform], key: Array, image: Array) -> Array:
    for index, transform in reversed(list(enumerate(transforms))):
        image = transform(jax.random.fold_in(key, index), image, inverse=True)
    return image


@jax.jit
def _gather(estimate: Estimate, images: Array, status: Status) -> Draws:
    return Draws(estimate.image, images, estimate.status | status.any() | Status.of(images))
