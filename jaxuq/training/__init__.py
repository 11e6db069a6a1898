"""Train any model here, on simulated examples or your own."""

import importlib.util

if not all(map(importlib.util.find_spec, ("optax", "orbax"))):
    raise ImportError('training needs optax and orbax: pip install "jaxuq[train]"')

from jaxuq.training.examples import Crops, Noisy, Through
from jaxuq.training.generative import CRPSLoss, RegularisedLoss
from jaxuq.training.loop import train
from jaxuq.training.losses import (
    DenoisingLoss,
    prior_loss,
    reconstruction_loss,
    score_matching_loss,
)
from jaxuq.training.optimizer import muon
from jaxuq.training.run import Run

__all__ = [
    "CRPSLoss",
    "Crops",
    "DenoisingLoss",
    "Noisy",
    "RegularisedLoss",
    "Run",
    "Through",
    "muon",
    "prior_loss",
    "reconstruction_loss",
    "score_matching_loss",
    "train",
]
