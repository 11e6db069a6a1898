"""What a model was trained on."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import pytree, static
from jaxuq.core.status import Status

MARGIN = 2.0  # a factor: the extremes of a finite run are not the edge of what it taught


@pytree
class Frozen:
    """A part of a model that training leaves as it is."""

    value: Any

    def __call__(self, *arguments: Any) -> Any:
        return self.value(*arguments)


@pytree
class Trained:
    """The least and greatest of each condition that training met, and a card in words."""

    ranges: tuple[tuple[str, float, float], ...] = static(default=())
    card: str = static(default="Untrained.")

    def status(self, conditions: dict[str, Array]) -> Status:
        outside = jnp.bool_(False)
        for name, low, high in self.ranges:
            outside |= (conditions[name] < low / MARGIN) | (conditions[name] > high * MARGIN)
        return Status(outside_range=outside)

    def __eq__(self, other: object) -> bool:
        """By value, since it is part of a model's structure."""
        return isinstance(other, Trained) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.card)

    def __str__(self) -> str:
        lines = [f"{name}: {low:.3g} to {high:.3g}" for name, low, high in self.ranges]
        return "\n".join([self.card, *lines])


def conditions_of(obs: Observation, dirty: Array) -> dict[str, Array]:
    return {
        "dirty peak over noise": jnp.abs(dirty).max() / obs.noise + 1,
        "share of frequencies measured": 1 / jnp.mean(obs.spectrum() ** 2),
    }
