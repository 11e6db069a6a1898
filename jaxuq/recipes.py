"""Train a shipped model anew."""

import os
from pathlib import Path
from typing import Any

from jaxuq.core.checks import require_positive
from jaxuq.core.files import check_folder
from jaxuq.lensing.recipe import RECIPE as LENSING
from jaxuq.radio.recipes import RECIPES as RADIO
from jaxuq.saving import save
from jaxuq.training.generic import RECIPE as GENERIC

RECIPES = RADIO | {"lensing-gan": LENSING, "generic-denoiser": GENERIC}


def train_model(
    name: str, out: Any, *, data: Any = None, length: float = 1, progress: bool = True
) -> Path:
    """Train the shipped model `name` for `length` times its steps, and save it in `out`.

    Checkpoints and loss curves go there too, and the same call resumes. `data` is the folder of
    public images, which the radio models do not need.
    """
    if name not in RECIPES:
        raise ValueError(f"there is no model {name!r}; choose from {', '.join(RECIPES)}")
    require_positive(length=length)
    path, recipe = Path(out) / f"{name}.jaxuq", RECIPES[name]
    for file in recipe.files:
        if data is None or not Path(data, file).is_file():
            raise FileNotFoundError(
                f"{name} trains on {file}: give --data the folder that docs/benchmarks.md describes"
            )
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists; move it away, or choose another folder")
    check_folder(path.parent, [path.name], overwrite=False)
    save(path, recipe.follow(name, path.parent, data, length, progress))
    return path
