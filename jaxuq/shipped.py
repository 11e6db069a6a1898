"""The trained models that come with the package."""

import functools
from importlib import resources
from typing import Any

import jax

from jaxuq.core.choices import MODELS
from jaxuq.saving import load


def pretrained(name: str) -> Any:
    """A shipped model. `print(model.trained)` gives its card.

    "radio-gunet", "radio-unet" and "radio-unrolled" are Reconstructors, "radio-denoiser" is a
    denoiser for `PnP` and "radio-score" one for `Diffusion`, "radio-ridge" is a convex prior,
    "radio-gan" a Sampler and "radio-quantiles" an Uncertainty. They expect images that are not
    negative. "lensing-gan" is a Sampler of mass maps, and "generic-denoiser" suits any image.
    """
    if name not in MODELS:
        raise ValueError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    # Its lists are new, so that nothing a caller does reaches the next one.
    return jax.tree.map(lambda leaf: leaf, _read(name))


@functools.cache
def _read(name: str) -> Any:
    with resources.as_file(resources.files("jaxuq") / "weights" / f"{name}.jaxuq") as path:
        return load(path)
