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
    "step_limit": "the solver stopped at its step limit: raise max_steps or the tolerance",
    "outside_range": "the data are unlike those the model was trained on: compare "
    "model.conditions(obs) with model.trained, and use MAP or train it further",
    "not_convex": "the prior is not convex, so its credible region has no known bound",
    "empty_interval": "some blocks cannot be made even within the credible region, so their "
    "intervals are empty, and NaN: use smaller blocks",
    "not_mixed": "the chains have not mixed: look at r_hat, and raise max_thinning or use SKROCK",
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
    def of(cls, *arrays: Array) -> "Status":
        """The status of a result that can fail only by not being finite."""
        return cls(not_finite=~jnp.all(jnp.stack([jnp.isfinite(a).all() for a in arrays])))

    @property
    def ok(self) -> Array:
        return ~jax.tree.reduce(jnp.logical_or, self)

    def __or__(self, other: "Status") -> "Status":
        return jax.tree.map(jnp.logical_or, self, other)

    def any(self) -> "Status":
        """The failures found anywhere in a batch."""
        return jax.tree.map(jnp.any, self)

    def problems(self) -> list[str]:
        """What went wrong and what to try, in words. Not for use under `jit`."""
        return [ADVICE[f.name] for f in dataclasses.fields(self) if jnp.any(getattr(self, f.name))]

    def check(self) -> None:
        """Raise `MethodFailed` unless all is well. Not for use under `jit`."""
        if problems := self.problems():
            raise MethodFailed("; ".join(problems))
