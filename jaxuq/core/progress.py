"""A progress bar that compiled loops can move."""

import functools
from typing import Any

import jax
from tqdm import tqdm

_BARS: dict[str, Any] = {}


def report(label: str, done: Any, total: Any) -> None:
    """Show `done` of `total`. The bar closes when they are equal."""
    jax.debug.callback(functools.partial(_show, label), done, total)


def _show(label: str, done: Any, total: Any) -> None:
    # Each device calls, in any order, so the position is set rather than advanced.
    done, total = int(done), int(total)
    if label not in _BARS and done < total:
        _BARS[label] = tqdm(desc=label, total=total, leave=False)
    if (bar := _BARS.get(label)) is not None:
        bar.total = total
        bar.update(done - bar.n)
        if done >= total:
            _BARS.pop(label, bar).close()
