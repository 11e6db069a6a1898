"""Trees to JSON and back. What JSON lacks becomes an object whose keys say what it is."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from jaxuq.core.pytree import assign
from jaxuq.core.registry import CLASSES, class_name
from jaxuq.saving.arrays import Record, is_array, store_array
from jaxuq.saving.names import Function, find_class, find_function, function_name


def encode(value: Any) -> tuple[Any, list[tuple[Record, np.ndarray]]]:
    """The tree as JSON values, and the arrays that they refer to by index."""
    arrays: list[tuple[Record, np.ndarray]] = []

    def visit(node: Any, where: str) -> Any:
        # Exact types, as a subclass would come back as something else.
        kind = type(node)
        if node is None or kind in (bool, int, str):
            return node
        if kind is float:
            return node if math.isfinite(node) else {"float": repr(node)}
        if kind is complex:
            return {"complex": [visit(node.real, where), visit(node.imag, where)]}
        if kind in (list, tuple):
            items = [visit(item, f"{where}[{i}]") for i, item in enumerate(node)]
            return items if kind is list else {"tuple": items}
        if kind is dict:
            keys = _sorted_keys(node, where)
            return {"dict": [[visit(k, where), visit(node[k], f"{where}[{k!r}]")] for k in keys]}
        if isinstance(node, jax.core.Tracer):
            raise ValueError(f"{where} is traced; save it outside jit, grad and vmap")
        if is_array(node):
            arrays.append(store_array(node, where))
            return {"array": len(arrays) - 1}
        if kind is Partial:
            return {
                "partial": visit(node.func, where),
                "args": visit(list(node.args), f"{where}.args"),
                "keywords": visit(node.keywords, f"{where}.keywords"),
            }
        if class_name(kind) in CLASSES and dataclasses.is_dataclass(node):
            names = [field.name for field in dataclasses.fields(node)]
            fields = {name: visit(getattr(node, name), f"{where}.{name}") for name in names}
            return {"class": class_name(kind), "fields": fields}
        if callable(node) and not isinstance(node, type):
            return {"function": function_name(node, where)}
        raise ValueError(
            f"{where} has the unsupported type {kind.__name__}; use arrays, numbers, strings, "
            "None, dicts, lists, tuples and @jaxuq.pytree classes"
        )

    return visit(value, "value"), arrays


def decode(tree: Any, arrays: Sequence[Any], functions: Sequence[Function]) -> Any:
    def visit(node: Any, where: str) -> Any:
        match node:
            case None | int() | float() | str():
                return node
            case {"float": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case {"complex": [real, imaginary]}:
                return complex(visit(real, where), visit(imaginary, where))
            case list():
                return [visit(item, f"{where}[{i}]") for i, item in enumerate(node)]
            case {"tuple": list(items)}:
                return tuple(visit(items, where))
            case {"dict": list(pairs)} if all(len(pair) == 2 for pair in pairs):
                return {visit(k, where): visit(item, f"{where}[{k!r}]") for k, item in pairs}
            case {"array": int(index)} if 0 <= index < len(arrays):
                return arrays[index]
            case {"partial": function, "args": args, "keywords": keywords}:
                args, keywords = visit(args, f"{where}.args"), visit(keywords, f"{where}.keywords")
                return Partial(visit(function, where), *args, **keywords)
            case {"class": str(name), "fields": dict(fields)}:
                cls = find_class(name, where)
                return _build(cls, {k: visit(v, f"{where}.{k}") for k, v in fields.items()}, where)
            case {"function": str(name)}:
                return find_function(name, functions, where)
        raise ValueError(f"it is damaged ({where} is of no known kind)")

    return visit(tree, "value")


def _sorted_keys(node: dict[Any, Any], where: str) -> list[Any]:
    """In JAX's order, so that equal dicts give equal files."""
    try:
        return sorted(node)
    except TypeError:
        raise ValueError(f"{where} has keys that cannot be sorted") from None


def _build(cls: type, values: dict[str, Any], where: str) -> Any:
    """An instance made as JAX makes them, without the constructor."""
    fields = {field.name: field for field in dataclasses.fields(cls)}
    problem = f"it is mismatched: the {cls.__name__} at {where}"
    if unknown := sorted(values.keys() - fields.keys()):
        raise ValueError(f"{problem} has the unknown field {unknown[0]}")
    for name in sorted(fields.keys() - values.keys()):
        field = fields[name]
        if field.default is not dataclasses.MISSING:
            values[name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            values[name] = field.default_factory()
        else:
            raise ValueError(f"{problem} lacks the field {name}")
    return assign(object.__new__(cls), **values)
