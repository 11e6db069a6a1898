"""Find the classes and functions that a file names. A file cannot choose what is imported."""

import contextlib
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any

from jaxuq.core.registry import CLASSES

Function = Callable[..., Any]

# What loads with no help. A loaded value calls these with arguments from the file, so none may
# touch anything but its arguments. Saved files rely on this list: it can only grow.
KNOWN = {
    "jaxuq": "calibrate images_needed reconstruct",
    "jaxuq.metrics": "log_snr psnr snr ssim",
    "jaxuq.radio": "matching_skies simulate_sky tracks visible",
    "jax.numpy": "abs average max mean median min nanmax nanmean nanmedian nanmin nanstd nansum "
    "nanvar prod ptp ravel real square std sum tanh var",
    "jax.nn": "elu gelu leaky_relu relu sigmoid silu softplus",
}


def function_name(function: Function, where: str) -> str:
    for module, names in KNOWN.items():
        for name in names.split():
            if getattr(sys.modules.get(module), name, None) is function:
                return f"{module}.{name}"
    # A name is enough only if it leads back here. Closures and wrappers share theirs with others.
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    home = sys.modules.get(getattr(function, "__module__", ""))
    name = getattr(function, "__qualname__", "")
    if scope.get(name) is not function and getattr(home, name, None) is not function:
        raise ValueError(
            f"{where} is {function!r}, which has no name of its own to be stored by. Use a "
            "function defined with def at the top of a module, with any arrays as arguments of a "
            "jax.tree_util.Partial, or a @jaxuq.pytree class"
        )
    return _full_name(function)


def find_function(name: str, functions: Iterable[Function], where: str) -> Function:
    module, _, short = name.rpartition(".")
    if short in KNOWN.get(module, "").split():
        return getattr(importlib.import_module(module), short)
    if (function := _match(name, [(_full_name(f), f) for f in functions])) is None:
        raise ValueError(f"{where} is the function {name}; pass it in, as functions=[{short}]")
    return function


def find_class(name: str, where: str) -> type:
    if not name.startswith("jaxuq."):
        theirs = [(key, cls) for key, cls in CLASSES.items() if not key.startswith("jaxuq.")]
        if (cls := _match(name, theirs)) is None:
            raise ValueError(f"{where} is a {name}; define or import that @jaxuq.pytree first")
        return cls
    # Public names load on first use. Classes sort before the subpackages, which are slow to load.
    library = sys.modules["jaxuq"]
    for public in (name.removeprefix("jaxuq."), *dir(library)):
        if name not in CLASSES and public in dir(library):
            with contextlib.suppress(ImportError):
                getattr(library, public)
    if name not in CLASSES:
        raise ValueError(
            f"{where} is a {name}, which this release lacks; upgrade jaxuq, with its train extra"
        )
    return CLASSES[name]


def _full_name(function: Function) -> str:
    return f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', '')}"


def _match(name: str, candidates: list[tuple[str, Any]]) -> Any:
    """The one of this name, else the only one of this name in another module.

    The module of a script is `__main__` when it runs, and something else when it is imported.
    """
    short = name.rpartition(".")[2]
    found = {value for key, value in candidates if key == name}
    found = found or {value for key, value in candidates if key.rpartition(".")[2] == short}
    if len(found) > 1:
        raise ValueError(f"it needs {name}, and {len(found)} things have that name")
    return found.pop() if found else None
