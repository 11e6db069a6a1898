"""What training returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Run:
    """The model with its averaged weights, and the loss curves."""

    model: Any
    loss: np.ndarray  # of each step's batch
    validation_steps: np.ndarray
    validation_loss: np.ndarray  # of the averaged weights after those steps
    seconds: float

    def __str__(self) -> str:
        last = "".join(f", to a validation loss of {n:.4g}" for n in self.validation_loss[-1:])
        return f"{type(self.model).__name__}: {len(self.loss)} steps in {self.seconds:.0f} s{last}"

    def figure(self) -> Any:
        """Both curves, as a matplotlib Figure."""
        from jaxuq.plot import Figure  # matplotlib is slow to import

        figure = Figure()
        axes = figure.subplots(subplot_kw={"xlabel": "step", "ylabel": "loss"})
        axes.plot(np.arange(1, len(self.loss) + 1), self.loss, alpha=0.3, label="training")
        axes.plot(self.validation_steps, self.validation_loss, marker="o", label="validation")
        axes.legend()
        return figure
