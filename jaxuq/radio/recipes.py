"""How each shipped radio model is trained."""

from collections.abc import Callable
from typing import Any

from jax import Array

from jaxuq.core.pytree import replace
from jaxuq.core.trained import Trained
from jaxuq.intervals.heads import QuantileHead
from jaxuq.intervals.learned import LearnedBars
from jaxuq.networks import ScoreNetwork, UNetDenoiser
from jaxuq.networks.denoisers import Denoising
from jaxuq.priors.learned_ridge import LearnedRidge
from jaxuq.radio.examples import Examples, Skies
from jaxuq.reconstructors.gunet import GUNet
from jaxuq.reconstructors.post_processing import PostProcessing
from jaxuq.reconstructors.unrolled import UnrolledADMM
from jaxuq.samplers.gan import GAN
from jaxuq.samplers.generators import GUNetGenerator
from jaxuq.shipped import pretrained
from jaxuq.training import CRPSLoss, DenoisingLoss, Noisy
from jaxuq.training.stages import Recipe, Stage


def _passes(count: int) -> Callable[[GUNet], GUNet]:
    return lambda model: model.with_passes(count)


def _unrolled(denoiser: UNetDenoiser) -> UnrolledADMM:
    card = f"Its denoiser alone: {denoiser.trained.card}"
    return replace(UnrolledADMM(denoiser, 12), trained=Trained(card=card))


def _shrinking(denoiser: UNetDenoiser) -> UNetDenoiser:
    return denoiser.with_shrink(0.04)


def _new(architecture: Any) -> Callable[[Array], Any]:
    return lambda key: architecture(key, nonnegative=True)


DENOISING = Stage(5000, 4, 48, (5e-3, 0))
_MODELS: dict[str, tuple[Callable[[Array], Any], list[Stage]]] = {
    # Few passes are cheap to train, and teach the shared weights most of what many need.
    "radio-gunet": (
        _new(GUNet),
        [
            Stage(2000, 2, 64, (5e-3, 3e-3), _passes(4)),
            Stage(4000, 2, 64, (3e-3, 2.2e-3), _passes(8)),
            Stage(10000, 2, 64, (2.2e-3, 0), _passes(12), finish=lambda net: net.with_polish(24)),
        ],
    ),
    "radio-unet": (_new(PostProcessing), [Stage(4000, 4, 64, (5e-3, 0))]),
    "radio-unrolled": (
        _new(UNetDenoiser),
        [DENOISING, Stage(1500, 2, 64, (2e-3, 0), _unrolled)],
    ),
    "radio-denoiser": (
        _new(UNetDenoiser),
        [DENOISING, Stage(1000, 2, 32, (1e-3, 0), loss=DenoisingLoss(0.1), finish=_shrinking)],
    ),
    "radio-gan": (
        lambda key: GAN(GUNetGenerator(key, pretrained("radio-gunet"))),
        [
            Stage(4000, 2, 64, (2.5e-3, 0), loss=CRPSLoss(tuned=True)),
            Stage(700, 2, 128, (1e-3, 0), loss=CRPSLoss(tuned=True)),
        ],
    ),
    "radio-quantiles": (
        lambda key: LearnedBars(key, pretrained("radio-gunet"), QuantileHead()),
        [Stage(2500, 2, 64, (3e-3, 0))],
    ),
    "radio-ridge": (_new(LearnedRidge), [Stage(1200, 4, 64, (5e-3, 0))]),
    "radio-score": (
        lambda key: ScoreNetwork.from_denoiser(pretrained("radio-denoiser")),
        [Stage(9000, 4, 64, (3e-3, 0), noise=(0.1, 3e4))],
    ),
}
DATA = (
    "Trained only on jaxuq's simulated radio skies; a reconstructor saw each through a new random "
    "array or mask, at a new noise level and flux scale."
)


def _examples(model: Any, stage: Stage, _: Any) -> Any:
    skies = Skies((stage.size, stage.size))
    return Noisy(skies, stage.noise) if isinstance(model, Denoising) else Examples(skies)


RECIPES = {name: Recipe(*model, _examples, DATA) for name, model in _MODELS.items()}
