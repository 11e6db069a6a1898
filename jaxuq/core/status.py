"""Failure as data: compiled code cannot raise, so it reports."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.pytree import pytree

ADVICE = {
    "not_finite": "the result holds NaN or infinity: check the data, weights and coordinates",
    "diverged": "the iteration diverged: check the operator with jaxuq.testing.check_operator",
    "step_limit": "the method stopped at its step limit: allow it more, such as by max_steps",
    "outside_range": "the data are unlike those the model was trained on: compare "
    "model.conditions(obs) with model.trained, and use MAP or train it further",
    "not_convex": "the prior is not convex, so its credible region has no known bound",
    "empty_interval": "some blocks cannot be made even within the credible region, so their "
    "intervals are empty, and NaN: use smaller blocks",
    "not_mixed": "the chains have not mixed: give them more steps, by max_thinning for a "
    "Langevin sampler or by moves for the evidence",
}


class MethodFailed(RuntimeError):
    """A method's result cannot be used."""


@pytree
class Status:
    """One boolean array for each way to fail. `a | b` holds the failures of both."""

    not_finite: ArrayLike = False
    diverged: ArrayLike = False
    step_limit: ArrayLike = False
    outside_range: ArrayLike = False
    not_convex: ArrayLike = False
    empty_interval: ArrayLike = False
    not_mixed: ArrayLike = False

    @classmethod
    def of(cls, *arrays: Array) -> Status:
        """The status of a result that can fail only by not being finite."""
        return cls(not_finite=~jnp.all(jnp.stack([jnp.isfinite(a).all() for a in arrays])))

    @property
    def ok(self) -> Array:
        return ~jax.tree.reduce(jnp.logical_or, self)

    def __or__(self, other: Status) -> Status:
        return jax.tree.map(jnp.logical_or, self, other)

    def any(self) -> Status:
        """The failures found anywhere in a batch."""
        return jax.tree.map(jnp.any, self)

    def ignoring_range(self) -> Status:
        """For what holds of any prior, whether or not it was trained on such data."""
        return dataclasses.replace(self, outside_range=False)

    def problems(self) -> list[str]:
        """What went wrong and what to try, in words. Not for use under `jit`."""
        return [ADVICE[f.name] for f in dataclasses.fields(self) if jnp.any(getattr(self, f.name))]

    def check(self) -> None:
        """Raise `MethodFailed` unless all is well. Not for use under `jit`."""
        if problems := self.problems():
            raise MethodFailed("; ".join(problems))
