"""What the main job returns, and the files made of it."""

import itertools
import json
import math
import os
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import numpy as np

from jaxuq.calibration.calibrated import BandScales, Calibrated, named_bands
from jaxuq.core.angles import format_angle
from jaxuq.core.files import check_folder, staged
from jaxuq.radio.beam import Beam
from jaxuq.radio.fluxes import is_our_table
from jaxuq.radio.job_calibration import ALARM

IMAGES = ("image", "lower", "upper", "model", "residual", "dirty", "psf")
FILES = (*(f"{name}.fits" for name in IMAGES), "summary.png", "summary.json")
SUMMARY_VERSION = 1

NOT_GUARANTEED = (
    "Not guaranteed: gain errors beyond those given, other faults in the data, skies unlike the "
    "calibration set, any one chosen pixel, and detail finer than the beam."
)


FAINTEST_BEAM = 0.1  # of the primary beam, under which corrected images are blank
CORRECTED = ("image-pb", "lower-pb", "upper-pb")
OPTIONAL = ("samples.fits", "fluxes.ecsv", *(f"{name}.fits" for name in CORRECTED))


def files(
    has_samples: bool = False, has_fluxes: bool = False, has_beam: bool = False
) -> tuple[str, ...]:
    return (*FILES, *itertools.compress(OPTIONAL, (has_samples, has_fluxes, *[has_beam] * 3)))


@dataclass(frozen=True, eq=False)
class SkyImage:
    """Images in FITS order. `model` is in Jy/pixel, `psf` has a peak of 1, and the rest Jy/beam.

    `image` is the model convolved with the beam, plus the residual under natural weights. `lower`
    and `upper` bound the true sky convolved with the beam.
    """

    image: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    model: np.ndarray
    residual: np.ndarray
    dirty: np.ndarray
    psf: np.ndarray
    cell: float  # radians
    beam: Beam
    robust: float | None
    noise: float  # Jy/beam, with natural weights
    variance_factor: float  # the data's variance times the weights they came with
    reduced_chi2: float  # with those weights
    alpha: float
    method: str
    seed: int
    calibrated: Calibrated  # the whole method; it applies to `observation` and its simulations
    observation: Any  # `Measurements`, or a stream; with the weights corrected
    warnings: tuple[str, ...]
    visibilities: Any  # or a `Stream`
    truth: np.ndarray | None = None  # Jy/pixel, if the observation was simulated
    samples: np.ndarray | None = None  # uncalibrated draws of the restored sky
    fallback: str | None = None  # why `method` is not the one that was asked for
    drift: tuple[float, ...] = ()  # p-values: for the first skies, and if that is small, wider ones
    fluxes: Any = None  # an astropy Table, if there were regions
    primary_beam: np.ndarray | None = None
    w_term: bool = False  # whether it was modelled
    spectral_index: float = 0.0
    gain_error: float = 0.0

    def corrected(self, name: str = "image") -> np.ndarray:
        """`image`, `lower` or `upper` over the primary beam; NaN where that is under 0.1."""
        if self.primary_beam is None:
            raise ValueError("the job was given no primary beam")
        response = np.where(self.primary_beam < FAINTEST_BEAM, np.nan, self.primary_beam)
        return getattr(self, name) / response

    @property
    def is_guaranteed(self) -> bool:
        """False if the data are unlike even the wider calibration skies."""
        return not self.drift or self.drift[-1] > ALARM

    @property
    def guarantee(self) -> str:
        if self.is_guaranteed:
            return str(self.calibrated.guarantee)
        return (
            "THE INTERVALS ARE NOT GUARANTEED: these data are unlike the calibration skies, even "
            f"a wide set of them (p = {self.drift[-1]:.3f}). Suspect the noise, gain errors, or a "
            "sky of another kind; calibration skies of your own may help."
        )

    def coverage(self, truth: np.ndarray) -> dict[str, float | None]:
        """The fraction of pixels whose interval holds the true sky (Jy/pixel), once restored.

        It is given over all pixels, on source (truly over 10 times the noise), and in each band of
        estimated brightness, and is None where there are no such pixels.
        """
        restore = self.beam.convolution(self.image.shape, self.cell)
        restored = np.asarray(restore(np.asarray(truth) / self.noise), float) * self.noise
        covered = (np.asarray(self.lower) <= restored) & (restored <= np.asarray(self.upper))
        groups = {"all": np.ones_like(covered), "on source": restored > 10 * self.noise}
        groups |= named_bands(np.abs(self.image) / self.noise, self.calibrated.guarantee.edges)
        return {name: float(covered[g].mean()) if g.any() else None for name, g in groups.items()}

    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        peak = np.unravel_index(self.image.argmax(), self.image.shape)
        arcsec = lambda angle: math.degrees(angle) * 3600
        return {
            "format_version": SUMMARY_VERSION,
            "jaxuq_version": version("jaxuq"),
            "source": self.visibilities.header.source,
            "visibilities": self.visibilities.count,
            "column": self.visibilities.header.column,
            "w_term": self.w_term,
            "spectral_index": self.spectral_index,
            "gain_error": self.gain_error,
            "size": len(self.image),
            "cell_arcsec": arcsec(self.cell),
            "beam": {
                "major_arcsec": arcsec(self.beam.major),
                "minor_arcsec": arcsec(self.beam.minor),
                "angle_deg": math.degrees(self.beam.angle),
            },
            "robust": self.robust,
            "noise_jy_per_beam": self.noise,
            "variance_factor": self.variance_factor,
            "reduced_chi2": self.reduced_chi2,
            "flux_jy": float(self.model.sum()),
            "peak_jy_per_beam": {name: float(getattr(self, name)[peak]) for name in IMAGES[:3]},
            "method": self.method,
            "fallback": self.fallback,
            "samples": 0 if self.samples is None else len(self.samples),
            "alpha": self.alpha,
            "seed": self.seed,
            "calibration": {
                "skies": self.calibrated.guarantee.images,
                "band_edges_in_noise": list(self.calibrated.guarantee.edges),
                "edges_kept": self.calibrated.guarantee.separate.tolist(),
                "scales": cast(BandScales, self.calibrated.adjustment).scales.tolist(),
            },
            "drift_p_values": list(self.drift),
            "guaranteed": self.is_guaranteed,
            "guarantee": self.guarantee,
            "not_guaranteed": NOT_GUARANTEED,
            "warnings": list(self.warnings),
        } | ({} if self.truth is None else {"coverage": self.coverage(self.truth)})

    def __str__(self) -> str:
        peak, size = self.summary()["peak_jy_per_beam"], len(self.image)
        vis = self.visibilities
        read = " ".join(filter(None, (vis.header.column, *vis.header.correlations)))
        lines = [
            f"Image  {size} x {size} pixels of {format_angle(self.cell)}, beam {self.beam}",
            f"Data   {vis.count} samples of {read or 'Stokes I'}"
            + ", with the w-term" * self.w_term,
            f"Method {self.fallback or self.method}",
            f"Noise  {self.noise:.3g} Jy/beam; the variance is {self.variance_factor:.3g} times "
            "what the weights say",
            f"Fit    reduced chi-squared {self.reduced_chi2:.3g} with those weights; the model "
            f"holds {self.model.sum():.4g} Jy",
            f"Peak   {peak['image']:.4g} Jy/beam, between {peak['lower']:.4g} and "
            f"{peak['upper']:.4g}",
            *(
                f"Drift  p = {p:.3f} that data like {skies} would look as unusual"
                for p, skies in zip(self.drift, ("the skies", "a wider set"), strict=False)
            ),
            *(["", *self.fluxes.pformat(max_lines=30, max_width=-1)] if self.fluxes else []),
            "",
            f"The truth here is the sky convolved with the beam. {self.guarantee}",
            NOT_GUARANTEED,
            *(f"Warning: {warning}" for warning in self.warnings),
        ]
        if self.truth is not None:
            found = self.coverage(self.truth).items()
            lines += ["", f"Coverage of the known truth ({1 - self.alpha:.0%} asked, on average):"]
            lines += [f"  {name:22}{value:7.1%}" for name, value in found if value is not None]
        return "\n".join(lines)

    def figure(self) -> Any:
        """What summary.png shows, as a matplotlib Figure."""
        from jaxuq.radio.figure import summary_figure  # matplotlib is slow to import

        return summary_figure(self)

    def write(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the FITS images, summary.png and summary.json: all of them, or none."""
        from jaxuq.radio.fits_image import fits_image, is_ours

        names = files(
            self.samples is not None, self.fluxes is not None, self.primary_beam is not None
        )
        check_folder(Path(folder), names, overwrite)
        with staged(Path(folder)) as stage:
            for name in (name.removesuffix(".fits") for name in names if name.endswith(".fits")):
                fits_image(self, name).writeto(stage / f"{name}.fits")
            self.figure().savefig(stage / "summary.png")
            (stage / "summary.json").write_text(json.dumps(self.summary(), indent=2) + "\n")
            if self.fluxes is not None:
                table = self.fluxes.copy()
                table.meta |= {"guaranteed": self.is_guaranteed, "origin": "jaxuq"}
                table.write(stage / "fluxes.ecsv")
        for earlier in (Path(folder) / name for name in OPTIONAL if name not in names):
            if overwrite and (is_ours if earlier.suffix == ".fits" else is_our_table)(earlier):
                earlier.unlink()  # it would not be of these images
