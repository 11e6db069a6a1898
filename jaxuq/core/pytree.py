"""Frozen dataclasses that JAX can transform."""

import dataclasses
from typing import Any, dataclass_transform

import jax
import numpy as np

from jaxuq.core.registry import storable

LEGIBLE = 8  # values of an array


def static(**options: Any) -> Any:
    """A field that is part of the compiled program, such as a shape or a step count."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def pytree[T](cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass whose fields, except the `static` ones, are JAX leaves.

    Unlike `jax.tree_util.register_dataclass`, JAX rebuilds instances without the constructor.
    So a constructor may check and convert its arguments, and batches of instances still stack.
    """
    made: Any = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
    if "__repr__" not in vars(cls):
        made.__repr__ = _brief
    fixed = [field.name for field in dataclasses.fields(made) if field.metadata.get("static")]
    free = [field.name for field in dataclasses.fields(made) if field.name not in fixed]

    def flatten(node: T) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
        leaves = [(jax.tree_util.GetAttrKey(name), getattr(node, name)) for name in free]
        return leaves, tuple(getattr(node, name) for name in fixed)

    def unflatten(settings: tuple[Any, ...], leaves: Any) -> T:
        fields = dict(zip(fixed + free, (*settings, *leaves), strict=True))
        return assign(object.__new__(made), **fields)

    jax.tree_util.register_pytree_with_keys(made, flatten, unflatten)
    return storable(made)


def _brief(node: Any) -> str:
    """With the type and shape of each array that is too long to read."""

    def show(value: Any) -> str:
        if not isinstance(value, jax.Array | np.ndarray) or is_traced(value):
            return repr(value)
        return f"{value.dtype.name}{list(value.shape)}" if value.size > LEGIBLE else str(value)

    fields = (f"{f.name}={show(getattr(node, f.name))}" for f in dataclasses.fields(node) if f.repr)
    return f"{type(node).__name__}({', '.join(fields)})"


def assign[T](node: T, **fields: Any) -> T:
    """Set fields of a frozen instance, from its constructor."""
    vars(node).update(fields)
    return node


def replace[T](node: T, **fields: Any) -> T:
    """A copy of `node` with some fields changed, without running its constructor again."""
    return assign(object.__new__(type(node)), **(vars(node) | fields))


def is_traced(*trees: Any) -> bool:
    """Whether a JAX transformation hides any of these values, so that they cannot be checked."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def as_pytree(function: Any) -> Any:
    """A callable that can be a field: ours as it is, a plain function as a node with no leaves."""
    is_leaf = function is not None and jax.tree_util.all_leaves([function])
    return jax.tree_util.Partial(function) if is_leaf else function
