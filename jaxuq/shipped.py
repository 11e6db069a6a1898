"""The trained models that come with the package."""

import functools
from importlib import resources
from typing import Any

import jax

from jaxuq.saving import load

NAMES = (
    "radio-gunet",
    "radio-unet",
    "radio-unrolled",
    "radio-denoiser",
    "radio-gan",
    "radio-quantiles",
    "radio-ridge",
    "radio-score",
    "lensing-gan",
    "generic-denoiser",
)


def pretrained(name: str) -> Any:
    """A shipped model. `print(model.trained)` gives its card.

    "radio-gunet", "radio-unet" and "radio-unrolled" are Reconstructors, "radio-denoiser" is a
    denoiser for `PnP` and "radio-score" one for `Diffusion`, "radio-ridge" is a convex prior,
    "radio-gan" a Sampler and "radio-quantiles" an Uncertainty. They expect images that are not
    negative. "lensing-gan" is a Sampler of mass maps, and "generic-denoiser" suits any image.
    """
    if name not in NAMES:
        raise ValueError(f"there is no model {name!r}; choose from {', '.join(NAMES)}")
    # Its lists are new, so that nothing a caller does reaches the next one.
    return jax.tree.map(lambda leaf: leaf, _read(name))


@functools.cache
def _read(name: str) -> Any:
    with resources.as_file(resources.files("jaxuq") / "weights" / f"{name}.jaxuq") as path:
        return load(path)
