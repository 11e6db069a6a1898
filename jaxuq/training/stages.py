"""Training in stages, as each shipped model was."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax import Array

from jaxuq.core.pytree import replace
from jaxuq.training.loop import train
from jaxuq.training.optimizer import muon


class Stage(NamedTuple):
    steps: int
    batch: int
    size: int  # of the crops
    rates: tuple[float, float]  # first and last
    prepare: Callable[[Any], Any] = lambda model: model
    loss: Any = None
    finish: Callable[[Any], Any] = lambda model: model
    noise: tuple[float, float] = (2, 3e3)  # for a denoiser, the range of the peak over sigma


class Recipe(NamedTuple):
    start: Callable[[Array], Any]
    stages: Sequence[Stage]
    examples: Callable[[Any, Stage, Any], Any]  # of the model, the stage and the folder of data
    card: str
    files: tuple[str, ...] = ()  # that it reads from that folder

    def follow(self, name: str, out: Path, data: Any, length: float, progress: bool) -> Any:
        """The trained model. Each stage keeps checkpoints and its loss curves in `out`."""
        model = self.start(jax.random.key(0))
        for number, stage in enumerate(self.stages, 1):
            model, steps = stage.prepare(model), max(1, round(length * stage.steps))
            folder = out / f"{name}-stage-{number}"
            run = train(
                jax.random.key(number),
                model,
                self.examples(model, stage, data),
                steps,
                batch=stage.batch,
                loss=stage.loss,
                optimizer=muon(steps, *stage.rates),
                folder=folder,
                progress=progress,
            )
            run.figure().savefig(folder / "loss.png")
            model = stage.finish(run.model)
        card = f"{name}. {self.card}\n{model.trained.card}"
        return replace(model, trained=replace(model.trained, card=card))
