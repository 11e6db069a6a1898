"""Error bars from a sampler's draws. They are heuristic until they are calibrated."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.arrays import real_valued, rms
from jaxuq.core.checks import require_probability
from jaxuq.core.protocols import Observation, Sampler
from jaxuq.core.pytree import as_pytree, assign, is_traced, pytree, replace
from jaxuq.core.results import Draws, Interval
from jaxuq.core.status import Status

Target = Callable[[Array], Array]

FLOOR = 0.1


@pytree
class Spread:
    """The Uncertainty whose half-width is the rms distance of the draws from their centre.

    `target` is any function of the image, such as beam convolution or a flux; the interval is for
    its value, or for its magnitude if that is complex. Positivity can make all draws equal, so
    `floor` times what white noise of `obs.noise` does to the target is added in quadrature.
    """

    sampler: Sampler
    target: Target | None
    floor: float

    def __init__(
        self, sampler: Sampler, *, target: Target | None = None, floor: float = FLOOR
    ) -> None:
        if not is_traced(floor) and not 0 <= floor < float("inf"):
            raise ValueError(f"floor must be finite and not negative, not {floor}")
        assign(self, sampler=as_pytree(sampler), target=as_pytree(target), floor=floor)

    def __call__(self, key: Array, obs: Observation) -> Interval:
        return self.summarise(self.sampler(key, obs), obs.noise)

    def summarise(self, draws: Draws, noise: Array) -> Interval:
        """The interval from draws that you have already. `noise` is their observation's."""
        if isinstance(draws, Interval):
            raise TypeError(
                "this method gives an Interval already, not draws: leave out the wrapper"
            )
        return replace(self, sampler=None)._summarise(draws, noise)

    @jax.jit
    def _summarise(self, draws: Draws, noise: Array) -> Interval:
        if self.target is None:
            center, values = draws.center, draws.images
        else:
            # Several probes, since a target may be a single number.
            white = jax.random.normal(jax.random.key(0), (4, *draws.center.shape))
            probes = draws.center + noise * white
            images = jnp.concatenate([draws.center[None], probes, draws.images])
            values = jax.vmap(self.target)(images)
            center, noise, values = values[0], rms(values[1:5] - values[0]), values[5:]
        center, values = real_valued(center), real_valued(values)
        below, above = (jnp.hypot(w, self.floor * noise) for w in self._widths(values - center))
        return Interval(center, below, above, draws.status | Status.of(center, below, above))

    def _widths(self, errors: Array) -> tuple[Array, Array]:
        return (rms(errors, axis=0),) * 2


@pytree
class Quantiles(Spread):
    """Like `Spread`, but from the alpha / 2 to the 1 - alpha / 2 quantile of the draws."""

    alpha: float

    def __init__(
        self,
        sampler: Sampler,
        alpha: float = 0.1,
        *,
        target: Target | None = None,
        floor: float = FLOOR,
    ) -> None:
        require_probability(alpha=alpha)
        super().__init__(sampler, target=target, floor=floor)
        assign(self, alpha=alpha)

    def _widths(self, errors: Array) -> tuple[Array, Array]:
        low, high = jnp.quantile(errors, jnp.array([self.alpha / 2, 1 - self.alpha / 2]), axis=0)
        return jax.nn.relu(-low), jax.nn.relu(high)
