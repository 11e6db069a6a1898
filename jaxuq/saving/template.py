"""Check a loaded value against a template."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax.tree_util import Partial

from jaxuq.core.trained import Trained


def require_like(value: Any, template: Any, where: str = "value") -> None:
    """Raise at the first difference in structure, static fields, shapes or dtypes."""
    _require_equal(_describe(value), _describe(template), where)
    if isinstance(value, Partial):
        _require_equal(value.func, template.func, where)
        require_like(value.args, template.args, f"{where}.args")
        require_like(value.keywords, template.keywords, f"{where}.keywords")
    elif isinstance(value, dict | list | tuple):
        for key in value if isinstance(value, dict) else range(len(value)):
            require_like(value[key], template[key], f"{where}[{key!r}]")
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            check = _require_equal if field.metadata.get("static") else require_like
            name = field.name
            check(getattr(value, name), getattr(template, name), f"{where}.{name}")


def _describe(node: Any) -> str:
    if hasattr(node, "shape") and hasattr(node, "dtype") and not dataclasses.is_dataclass(node):
        return f"{node.dtype.name}{list(node.shape)}"
    if isinstance(node, int | float | complex):  # as jax.eval_shape sees them
        return f"{jnp.result_type(type(node)).name}[]"
    if isinstance(node, dict):
        return f"a dict of {', '.join(sorted(map(repr, node))) or 'nothing'}"
    if isinstance(node, list | tuple):
        return f"a {type(node).__name__} of {len(node)}"
    return "None" if node is None else f"a {type(node).__name__}"


def _require_equal(found: Any, expected: Any, where: str) -> None:
    # A new model is the template for a trained one.
    if found != expected and not isinstance(found, Trained):
        raise ValueError(f"it is mismatched: {where} is {found}, but the template has {expected}")
