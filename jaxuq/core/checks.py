"""Refuse bad arguments, with a message that names the cause."""

import annotationlib
import inspect
import operator
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxuq.core.pytree import is_traced


def as_shape(shape: Any, name: str = "shape") -> tuple[int, ...]:
    """A tuple of positive Python integers, or an error."""
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        sizes = ()
    if not sizes or min(sizes) < 1:
        raise ValueError(f"{name} must be positive integers such as (64, 64), not {shape!r}")
    return sizes


def require_shape(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if jnp.shape(array) != shape:
        raise ValueError(f"{name} has shape {jnp.shape(array)}, but {shape} is needed")


def require_plane(shape: Any, user: str = "a network") -> None:
    if len(shape) != 2:
        raise ValueError(f"{user} takes one 2-D image, not shape {shape}; use jax.vmap for a batch")


def signature(function: Any) -> inspect.Signature:
    """Its annotations may name what only a type checker imports, so they are not evaluated."""
    return inspect.signature(function, annotation_format=annotationlib.Format.STRING)


def require_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value}")


def require_positive(**values: Any) -> None:
    """Refuse settings that are not positive and finite. `None` and traced values pass."""
    for name, value in values.items():
        if value is None or is_traced(value):
            continue
        is_number = np.asarray(value).dtype.kind in "biuf"
        if not is_number or not np.all(np.isfinite(value) & (np.asarray(value) > 0)):
            raise ValueError(f"{name} must be positive and finite, not {value}")


def require_arguments(name: str, function: Any, *arguments: str) -> None:
    """Refuse what could not be called with so many arguments."""
    try:
        signature(function).bind(*arguments)
    except ValueError:  # it has no signature to go by
        pass
    except TypeError:
        raise TypeError(
            f"{name} must be a function of ({', '.join(arguments)}); "
            f"this {type(function).__name__} is not"
        ) from None


def require_probability(**values: Any) -> None:
    """Refuse settings that are not strictly between 0 and 1. Traced values pass."""
    for name, value in values.items():
        if not is_traced(value) and not np.all((np.asarray(value) > 0) & (np.asarray(value) < 1)):
            raise ValueError(f"{name} must be between 0 and 1, not {value}")


def require_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
