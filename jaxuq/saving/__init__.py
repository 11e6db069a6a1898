"""Save models, calibrations and observations in one file format, which holds no code."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from jaxuq.saving.archive import read_archive, write_archive
from jaxuq.saving.arrays import restore_arrays
from jaxuq.saving.template import require_like
from jaxuq.saving.trees import decode, encode

__all__ = ["load", "save"]


def save(path: str | os.PathLike[str], value: Any, *, overwrite: bool = False) -> None:
    """Write `value` to exactly `path`, whole or not at all.

    It may be any tree of `pytree` classes, dicts, lists, tuples, None, strings, numbers and
    arrays. Of a function only the name is stored, so it must be defined at the top of a module.

    Raises:
        ValueError: Part of the value cannot be stored; the message says which.
        FileExistsError: The file exists, and `overwrite` is not set.
    """
    try:
        tree, arrays = encode(value)
    except RecursionError:
        raise ValueError(f"cannot save {path}: the value holds itself, or is too deep") from None
    except ValueError as error:
        raise ValueError(f"cannot save {path}: {error}") from None
    manifest = {"tree": tree, "arrays": [record for record, _ in arrays]}
    write_archive(Path(path), manifest, [values for _, values in arrays], overwrite)


def load(
    path: str | os.PathLike[str],
    *,
    like: Any = None,
    functions: Iterable[Callable[..., Any]] = (),
) -> Any:
    """Read what `save` wrote. Your own `pytree` classes in it must be defined by now.

    Args:
        like: A template whose structure, static fields, shapes and dtypes the file must have.
            The result of `jax.eval_shape` will do.
        functions: Those of your own functions that the saved value held.

    Raises:
        ValueError: The file is damaged, foreign, too new or mismatched, or needs a function.
    """
    functions = list(functions)
    if not all(map(callable, functions)):
        raise TypeError(f"functions must be a list of functions, not {functions}")
    try:
        manifest, stored = read_archive(Path(path))
        arrays = restore_arrays(manifest.get("arrays"), stored)
        value = decode(manifest.get("tree", {}), arrays, functions)
        if like is not None:
            require_like(value, like)
    except (RecursionError, TypeError) as error:
        raise ValueError(f"cannot load {path}: it is damaged ({error})") from error
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    return value
