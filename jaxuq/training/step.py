"""One step of training, as a pure function."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxuq.core.arrays import divide, vary_like
from jaxuq.core.checks import signature
from jaxuq.core.pytree import pytree, replace, static
from jaxuq.core.trained import Frozen

AXIS = "examples"
CLIP = 2.0  # times the typical norm of a gradient


@pytree
class State:
    """All that a run needs to go on. Weights are the model's floating-point arrays, in order."""

    weights: list[Array]
    average: list[Array]
    optimizer: Any
    typical: Array  # running geometric mean of the gradients' norms
    step: Array


@pytree
class Report:
    """What a step saw, for each example."""

    loss: Array
    is_finite: Array  # the example itself
    is_used: Array  # its gradient was finite
    conditions: dict[str, Array]


@pytree
class Trainer:
    """What stays the same through a run."""

    key: Array
    model: Any
    examples: Any
    loss: Any
    is_weight: tuple[bool, ...] = static()  # found on the host, as `jit` makes floats arrays
    optimizer: optax.GradientTransformation = static()
    averaging: float = static()
    mesh: jax.sharding.Mesh = static()
    layout: tuple[int, int] = static()  # groups, and the examples in each, which run as one batch

    def start(self) -> State:
        weights = [*itertools.compress(jax.tree.leaves(self.model, _is_frozen), self.is_weight)]
        return State(weights, weights, self.optimizer.init(weights), jnp.zeros(()), jnp.int32(0))

    def with_weights(self, weights: list[Array]) -> Any:
        (leaves, structure), new = jax.tree.flatten(self.model, _is_frozen), iter(weights)
        pairs = zip(leaves, self.is_weight, strict=True)
        mixed = [next(new) if chosen else old for old, chosen in pairs]
        return jax.tree.unflatten(structure, mixed)

    def step(self, state: State) -> tuple[State, Report]:
        keys = jax.random.split(jax.random.fold_in(self.key, state.step), self.layout)
        specs = jax.P(), jax.P(), jax.P(AXIS)
        share = jax.shard_map(Trainer._gradient, mesh=self.mesh, in_specs=specs, out_specs=specs)
        gradient, typical, report = share(self, state, keys)
        report = lax.with_sharding_constraint(report, jax.NamedSharding(self.mesh, jax.P()))
        updates, optimizer = self.optimizer.update(gradient, state.optimizer, state.weights)
        weights = optax.apply_updates(state.weights, updates)
        # Early on, the average forgets quickly.
        share_of_new = jnp.maximum(1 - self.averaging, 9 / (10 + state.step))
        average = optax.incremental_update(weights, state.average, share_of_new)
        return State(weights, average, optimizer, typical, state.step + 1), report

    def evaluate(self, weights: list[Array], examples: Callable[..., Any], keys: Array) -> Report:
        return lax.map(lambda key: self._judge(weights, examples, key)[1], keys)

    def _judge(
        self, weights: Any, examples: Callable[..., Any], key: Array
    ) -> tuple[Array, Report]:
        example_key, loss_key = jax.random.split(key)
        model, example = self.with_weights(weights), examples(example_key)
        loss = self.loss(model, loss_key, example)
        if jnp.shape(loss) != ():
            raise ValueError(f"the loss must be one number, not of shape {jnp.shape(loss)}")
        is_finite = jnp.stack([jnp.isfinite(a).all() for a in jax.tree.leaves(example)]).all()
        return loss, Report(loss, is_finite, jnp.isfinite(loss), _conditions(model, example))

    def _gradient(self, state: State, keys: Array) -> tuple[Any, Array, Report]:
        """The mean gradient over all devices, with each example's clipped.

        A hard one can have a gradient a thousand times the others'.
        """

        def clipped(key: Array) -> tuple[Any, Any]:
            judge = jax.grad(lambda weights: self._judge(weights, self.examples, key), has_aux=True)
            # As this device's own weights, or JAX would sum the gradient over devices here.
            gradient, report = judge(vary_like(state.weights, key))
            norm = optax.tree.norm(gradient)
            is_used = jnp.isfinite(norm) & report.is_used
            limit = jnp.where(state.typical > 0, CLIP * state.typical, jnp.inf)
            clip = lambda g: jnp.where(is_used, g * jnp.where(norm > limit, limit / norm, 1), 0)
            seen = jnp.where(is_used, norm, 0), replace(report, is_used=is_used)
            return jax.tree.map(clip, gradient), seen

        def add(total: Any, keys: Array) -> tuple[Any, Any]:
            if len(keys) == 1:
                gradient, seen = clipped(keys[0])
                return optax.tree.add(total, gradient), seen
            gradients, seen = jax.vmap(clipped)(keys)
            return jax.tree.map(lambda sum_, each: sum_ + each.sum(0), total, gradients), seen

        zero = vary_like(optax.tree.zeros_like(state.weights), keys)
        total, (norms, report) = lax.scan(add, zero, keys)
        logs = jnp.log(jnp.where(norms > 0, norms, 1))
        total, logs, count = lax.psum((total, logs.sum(), jnp.sum(norms > 0)), AXIS)
        now = jnp.where(count > 0, jnp.exp(divide(logs, count)), state.typical)
        typical = jnp.where(state.typical > 0, state.typical**0.95 * now**0.05, now)
        return optax.tree.scale(1 / math.prod(self.layout), total), typical, report


def find_weights(model: Any) -> tuple[bool, ...]:
    is_float = lambda leaf: hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating)
    return tuple(map(is_float, jax.tree.leaves(model, _is_frozen)))


def keeps_record(model: Any) -> bool:
    return "trained" in getattr(model, "__dict__", ())


def _is_frozen(node: Any) -> bool:
    return isinstance(node, Frozen)


def _conditions(model: Any, example: Any) -> dict[str, Array]:
    """From the start of the example, which is what the model is called on."""
    if not keeps_record(model) or isinstance(example, dict):
        return {}
    parts = example if isinstance(example, tuple | list) else [example]
    count = len(signature(model.conditions).parameters)
    return model.conditions(*parts[:count]) if len(parts) >= count else {}
