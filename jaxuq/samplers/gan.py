"""Posterior draws from a conditional generator (Bendel, Ahmad and Schniter 2023)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.backend import map_images
from jaxuq.core.checks import require_arguments, require_count, require_shape
from jaxuq.core.protocols import Observation, Sampler, dirty_image
from jaxuq.core.pytree import as_pytree, assign, pytree, replace, static
from jaxuq.core.results import Draws, Estimate
from jaxuq.core.status import Status
from jaxuq.core.trained import Trained, conditions_of


@pytree
class GAN:
    """The Sampler whose draws are `generator(key, obs)`, each independent of the others.

    It is the regularised conditional GAN of Bendel, Ahmad and Schniter (2023). The mean of the
    draws is the centre. Only training uses the `critic` and the `log_reward`, which is the
    logarithm of the tuned factor on its reward for spread.
    """

    generator: Any
    critic: Any
    log_reward: Array
    draws: int = static()
    trained: Trained = static()

    def __init__(
        self, generator: Callable[[Array, Observation], Array], draws: int = 32, critic: Any = None
    ) -> None:
        require_arguments("the generator", generator, "key", "obs")
        _require_critic(critic)
        require_count("draws", draws)
        assign(self, generator=as_pytree(generator), critic=critic, log_reward=jnp.zeros(()))
        assign(self, draws=draws, trained=Trained())

    @jax.jit
    def __call__(self, key: Array, obs: Observation) -> Draws:
        draw = self.given(obs)
        images = map_images(lambda i: draw(jax.random.fold_in(key, i)), self.draws, obs.shape)
        require_shape("a draw", images[0], obs.shape)
        status = Status.of(images) | self.trained.status(self.conditions(obs))
        return Draws(images.mean(axis=0), images, status)

    @property
    def mean(self) -> Mean:
        """The Reconstructor whose image is the mean of the draws."""
        return Mean(self)

    def with_draws(self, draws: int) -> GAN:
        """A copy with the same weights, that makes so many draws."""
        require_count("draws", draws)
        return replace(self, draws=draws)

    def with_critic(self, critic: Any) -> GAN:
        """A copy with this critic. `None` removes it."""
        _require_critic(critic)
        return replace(self, critic=critic)

    def given(self, obs: Observation) -> Callable[[Array], Array]:
        """The function `key -> one draw`, with the work that all draws share done once."""
        if hasattr(self.generator, "given"):
            return self.generator.given(obs)
        return lambda key: self.generator(key, obs)

    def conditions(self, obs: Observation) -> dict[str, Array]:
        """What is compared with the trained range."""
        return conditions_of(obs, dirty_image(obs))


@pytree
class Mean:
    """The Reconstructor whose image is the mean of a sampler's draws, always from one seed."""

    sampler: Sampler
    seed: int = static(default=0)

    def __call__(self, obs: Observation) -> Estimate:
        draws = self.sampler(jax.random.key(self.seed), obs)
        return Estimate(draws.images.mean(axis=0), draws.status)


def _require_critic(critic: Any) -> None:
    if isinstance(critic, type) or not (critic is None or hasattr(critic, "encode")):
        raise TypeError(f"the critic must be None or one such as Critic(key), not {critic!r}")
