"""The equivariant bootstrap (Tachella and Pereyra 2024)."""

from collections.abc import Callable, Sequence

import jax
from jax import Array, lax

from jaxuq.core.loop import batch_size
from jaxuq.core.protocols import Observation, Reconstructor
from jaxuq.core.pytree import as_pytree, assign, pytree, require_positive, static
from jaxuq.core.results import Draws, Estimate
from jaxuq.core.status import Status
from jaxuq.samplers.transforms import SYMMETRIES, Transform

Refine = Callable[[Observation, Array], Estimate]


@pytree
class Bootstrap:
    """The Sampler T^-1 F(A T F(y) + noise), for a reconstructor F and random transforms T.

    Transforms move the estimate into directions that the instrument does not see. With none, this
    is the parametric bootstrap. If given, `refine(obs, start)` reconstructs the draws in place of
    F, from the transformed estimate; a `MAP` of a few fixed steps makes them cheap.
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

    @jax.jit
    def __call__(self, key: Array, obs: Observation) -> Draws:
        estimate = self.reconstructor(obs)

        def draw(key: Array) -> tuple[Array, Status]:
            noise_key, *keys = jax.random.split(key, 1 + len(self.transforms))
            chosen = list(zip(self.transforms, keys, strict=True))
            sky = estimate.image
            for transform, choice in chosen:
                sky = transform(choice, sky)
            seen = obs.simulate(noise_key, sky)
            replica = self.reconstructor(seen) if self.refine is None else self.refine(seen, sky)
            image = replica.image
            for transform, choice in reversed(chosen):
                image = transform(choice, image, inverse=True)
            return image, replica.status

        # Equal batches, as a remainder would be compiled separately.
        most = batch_size(obs.shape)
        batch = max(size for size in range(1, most + 1) if self.draws % size == 0)
        keys = jax.random.split(key, self.draws)
        images, status = lax.map(draw, keys, batch_size=batch if batch > 1 else None)
        return Draws(estimate.image, images, estimate.status | status.any() | Status.of(images))
