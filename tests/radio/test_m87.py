"""The whole job on the VLBA's observation of M87."""

import json

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.wcs import WCS
from typer.testing import CliRunner

import jaxuq as uq
from jaxuq.cli import app


@pytest.mark.full
def test_the_jet(data, tmp_path):
    file = data / "radio/visibilities/mojave.uvfits"
    words = ["image", str(file), "--size", "256", "--cell", "0.3mas", "--out", str(tmp_path)]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    image, lower, upper, model = (
        fits.getdata(tmp_path / f"{name}.fits")[0, 0]
        for name in ("image", "lower", "upper", "model")
    )
    wcs = WCS(fits.getheader(tmp_path / "image.fits")).celestial
    peak = np.unravel_index(image.argmax(), image.shape)
    core = wcs.pixel_to_world(*peak[::-1])

    def at(values, angle, distance):
        place = core.directional_offset_by(angle * units.deg, distance * units.mas)
        return values[wcs.world_to_array_index(place)]

    angles = np.arange(-180, 180)
    direction = angles[np.argmax(sum(at(image, angles, r) for r in range(5, 21)))]
    assert direction == pytest.approx(-75, abs=10)
    assert at(lower, direction, 10) > 0
    assert at(lower, -75, 10) > 0
    assert 2.4 <= model.sum() <= 3.3
    assert 0.9 * image[peak] < lower[peak] < upper[peak] < 1.1 * image[peak]

    vis, lit = uq.radio.read(file), np.argwhere(model > 0)
    north, west = ((lit - 128) * np.radians(0.3 / 3.6e6)).T
    predict = lambda u, v, _: np.exp(2j * np.pi * (v * north - u * west)) @ model[model > 0]
    misfit = vis.data - [predict(*baseline) for baseline in vis.uvw]
    reduced_chi2 = np.mean(vis.weight * np.abs(misfit) ** 2) / 2
    assert reduced_chi2 <= 1.3
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["reduced_chi2"] == pytest.approx(reduced_chi2, rel=1e-3)
    assert summary["warnings"] == [] and summary["guaranteed"]
