"""Packages that only some users need."""

import importlib
from typing import Any


def optional(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(f'this needs {module}: pip install "jaxuq[{extra}]"') from error
