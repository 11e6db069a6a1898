"""Error bars that a network reads off an image and its residual."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.checks import require_arguments
from jaxuq.core.protocols import Observation, Reconstructor, dirty_image
from jaxuq.core.pytree import as_pytree, assign, pytree, static
from jaxuq.core.results import Estimate, Interval
from jaxuq.core.status import Status
from jaxuq.core.trained import Frozen, Trained, conditions_of
from jaxuq.intervals.heads import Head
from jaxuq.networks.layers import Readout, enlarge, generator
from jaxuq.reconstructors.gradients import Weighting
from jaxuq.reconstructors.gunet import GUNet, Point
from jaxuq.reconstructors.learned import in_noise_units


@pytree
class LearnedBars:
    """The Uncertainty that `head` learns about the image of a JAX Reconstructor, in one pass.

    The interval is image + shift - below to image + shift + above, all three from the head
    (Angelopoulos et al. 2022). Training leaves `backbone` as it is. A GU-Net's U-Net, the `reader`,
    looks at its image and the data term's gradient there. It starts as the backbone itself if that
    is a GU-Net, and if it has a polish, that fits the centre to the data again.
    """

    backbone: Frozen
    reader: GUNet
    readout: Readout
    head: Any
    trained: Trained = static()

    def __init__(
        self, key: Array, backbone: Reconstructor, head: Head, reader: GUNet | None = None
    ) -> None:
        require_arguments("the backbone", backbone, "obs")
        if isinstance(head, type) or not hasattr(head, "bars"):
            raise TypeError(f"the head must be one such as QuantileHead(), not {head!r}")
        reader_key, readout_key = jax.random.split(key)
        reader = reader or (backbone if isinstance(backbone, GUNet) else GUNet(reader_key))
        readout = Readout(generator(readout_key), reader.unet.widths[0], head.size)
        assign(self, backbone=Frozen(as_pytree(backbone)), reader=reader, readout=readout)
        assign(self, head=head, trained=Trained())

    @jax.jit
    def __call__(self, key: Array, obs: Observation) -> Interval:
        """It draws nothing, so the key is not used."""
        estimate, outputs, unit = self._read(obs)
        shift, below, above = (unit * part for part in self.head.bars(outputs))
        center = (estimate.image + shift) / obs.noise
        center = jax.nn.relu(center) if self.reader.nonnegative else center
        center = obs.noise * self.reader.finish(obs.rescale(obs.noise), center)
        status = estimate.status | self.trained.status(self.conditions(obs))
        return Interval(center, below, above, status | Status.of(center, below, above))

    def loss(self, obs: Observation, truth: Array) -> Array:
        """The head's loss for the backbone's error, in units of the local contrast: its mean."""
        estimate, outputs, unit = self._read(obs)
        return self.head.loss(outputs, lax.stop_gradient((truth - estimate.image) / unit)).mean()

    def conditions(self, obs: Observation) -> dict[str, Array]:
        """What is compared with the trained range."""
        return conditions_of(obs, dirty_image(obs))

    def _read(self, obs: Observation) -> tuple[Estimate, Array, Array]:
        """The backbone's estimate, the head's inputs, and the local contrast that is their unit."""
        (scaled, dirty), estimate = in_noise_units(obs), self.backbone(obs)
        # A fixed weighting, as the unit depends on it and the loss is in that unit.
        weighting = Weighting.of(scaled, dirty, lax.stop_gradient(self.reader.damping))
        image = jnp.asarray(estimate.image) / obs.noise
        state = self.reader.start(Point(image, weighting(scaled.residual(image))))
        features, contrast, _ = self.reader.look(weighting, weighting.summary(obs.shape), state)
        return estimate, self.readout(features, obs.shape), obs.noise * enlarge(contrast, obs.shape)
