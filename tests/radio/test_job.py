import dataclasses
import json

import jax
import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from problems import KEY, blobs
from typer.testing import CliRunner
from uvfits_writer import write_uvfits

import jaxuq as uq
from jaxuq.cli import app
from jaxuq.core.pytree import replace
from jaxuq.radio.diagnosis import Residuals

# The tests that run the job share its compiled programs.
pytestmark = pytest.mark.xdist_group("job")

CENTER, CELL = SkyCoord(150, 30, unit="deg", frame="fk5"), 0.2 * units.arcsec
SOURCE = CENTER.directional_offset_by(np.arctan2(4, 3) * units.rad, 10 * CELL)
UVW = np.random.default_rng(0).normal(0, 1.2e5, (1500, 3)).clip(-4e5, 4e5) * [1, 0.7, 0.01]
NOISE = 1e-3
GRID = "--size", "48", "--cell", "0.2arcsec"


def visibilities(east=8, north=6):
    """0.5 Jy, so many cells from the centre."""
    phase = UVW[:, :2] @ [east, north] * CELL.to_value("rad")
    return 0.5 * np.exp(2j * np.pi * phase) + noise()


def noise():
    return np.random.default_rng(1).normal(size=(1500, 2)) @ [1, 1j] * NOISE * np.sqrt(1500)


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "source.uvfits"
    return write_uvfits(path, UVW, visibilities(), np.ones(1500))


@pytest.fixture(scope="module")
def out(file):
    result = run("image", file, *GRID, "--out", file.parent / "new" / "out")
    assert result.exit_code == 0, result.output
    assert "Not guaranteed: gain errors" in result.stdout
    return file.parent / "new" / "out"


@pytest.fixture(scope="module")
def result(file):
    return uq.radio.image(file, size=48, cell=CELL)


def test_the_source_is_where_and_as_bright_as_it_should_be(out):
    assert sorted(path.name for path in out.iterdir()) == sorted(uq.radio.FILES)
    image, header = fits.getdata(out / "image.fits", header=True)
    row, column = np.unravel_index(image.argmax(), image.shape)[-2:]
    assert WCS(header).celestial.pixel_to_world(column, row).separation(SOURCE) < CELL / 100
    assert image.max() == pytest.approx(0.5, abs=5 * NOISE)
    beams = (48 * header["CDELT2"]) ** 2 / (1.133 * header["BMAJ"] * header["BMIN"])
    assert fits.getdata(out / "model.fits").sum() == pytest.approx(0.5, abs=3 * NOISE * beams**0.5)
    assert fits.getdata(out / "dirty.fits").max() == pytest.approx(0.5, abs=4 * NOISE)
    assert fits.getdata(out / "psf.fits")[0, 0, 24, 24] == pytest.approx(1, abs=1e-4)
    assert fits.getdata(out / "residual.fits").std() == pytest.approx(NOISE, rel=0.25)
    assert (fits.getdata(out / "lower.fits") < image).all()
    assert (fits.getdata(out / "upper.fits") > image).all()
    summary = json.loads((out / "summary.json").read_text())
    assert summary["noise_jy_per_beam"] == pytest.approx(NOISE, rel=0.06)
    assert summary["variance_factor"] == pytest.approx(1500 * NOISE**2, rel=0.12)
    assert summary["warnings"] == []


@pytest.mark.filterwarnings("error")
def test_headers(out):
    header = fits.getheader(out / "upper.fits")
    wcs = WCS(header)
    assert list(wcs.wcs.ctype) == ["RA---SIN", "DEC--SIN", "FREQ", "STOKES"]
    assert wcs.wcs_pix2world([[24, 24, 0, 0]], 0)[0] == pytest.approx([150, 30, 1.4e9, 1])
    assert header["BUNIT"] == "Jy/beam"
    assert header["BMAJ"] > header["BMIN"]
    assert abs(header["BPA"]) < 10  # v is the shorter
    assert header["RESIDUAL"] is True
    assert "DATE-OBS" in header
    assert fits.getheader(out / "model.fits")["BUNIT"] == "Jy/pixel"


def test_the_python_call_is_the_same_job(out, result):
    np.testing.assert_allclose(fits.getdata(out / "upper.fits")[0, 0], result.upper, rtol=0.05)


def test_fresh_skies_are_covered(result):
    obs, found = result.observation, []
    compressed = obs.compress(KEY, draws=32)
    skies = uq.radio.matching_skies(jax.random.key(7), compressed, result.model, 50)
    for sky, keys in zip(skies, jax.random.split(KEY, (50, 2)), strict=True):
        bars = result.calibrated(keys[0], obs.simulate(keys[1], sky).anchor(compressed, sky))
        bounds = {"image": bars.center, "lower": bars.lower, "upper": bars.upper}
        found.append(dataclasses.replace(result, **bounds).coverage(sky))
    for group in found[0]:
        values = [coverage[group] for coverage in found if coverage[group] is not None]
        assert np.mean(values) >= 0.9 - 2 * np.std(values) / np.sqrt(len(values)), group
    assert np.mean([coverage["on source"] for coverage in found]) <= 0.98


def test_own_skies_a_beam_and_any_units(tmp_path):
    fits.writeto(tmp_path / "skies.fits", np.stack([blobs((40, 40), seed) for seed in range(12)]))
    vis = uq.radio.Visibilities(UVW, 1e32 * visibilities(), 1e-3)
    options = {"size": 48, "cell": CELL, "beam": "1arcsec", "robust": 0.0}
    found = uq.radio.image(vis, skies=tmp_path / "skies.fits", **options)
    assert found.image.max() == pytest.approx(0.5e32, rel=0.02)
    assert found.beam.minor == pytest.approx(np.radians(1 / 3600))
    assert "your calibration skies" in str(found)
    found.write(tmp_path)
    assert np.isfinite(fits.getdata(tmp_path / "upper.fits")).all()
    with pytest.raises(ValueError, match="at least 19 calibration skies, not 12"):
        uq.radio.image(vis, skies=tmp_path / "skies.fits", alpha=0.05, **options)


def test_a_faint_point_keeps_its_flux_and_lies_in_its_interval():
    faint = (visibilities(-10, -12) - noise()) * (6 * NOISE / 0.5)
    vis = uq.radio.Visibilities(UVW, visibilities() + faint, 1)
    found = uq.radio.image(vis, size=48, cell=CELL, skies=[blobs((48, 48), s) for s in range(12)])
    assert found.image[12, 34] == pytest.approx(6 * NOISE, abs=2.5 * NOISE)
    assert found.lower[12, 34] < 6 * NOISE < found.upper[12, 34]


def test_a_bright_point_between_pixels_is_fitted_and_covered():
    data, cell = visibilities(8.5, 6.4), CELL.to_value("rad")
    found = uq.radio.image(uq.radio.Visibilities(UVW, data, 1), size=48, cell=CELL, samples=4)
    assert found.is_guaranteed and not found.warnings
    assert (
        found.noise == pytest.approx(NOISE, rel=0.05) and np.abs(found.residual).max() < 5 * NOISE
    )
    north, west = cell * (np.indices((48, 48)) - np.array([24 + 6.4, 24 - 8.5])[:, None, None])
    along = (north + 1j * west) * np.exp(1j * found.beam.angle)
    widths = np.hypot(along.real / found.beam.major, along.imag / found.beam.minor)
    truth = 0.5 * 0.5 ** (4 * widths**2)
    assert np.mean((found.lower <= truth) & (truth <= found.upper)) > 0.85
    assert np.abs(found.image - truth).max() < 6 * NOISE
    assert np.abs(found.samples.mean(axis=0) - truth).max() < 20 * NOISE


def test_a_source_outside_the_image_is_noticed():
    vis = uq.radio.Visibilities(UVW, visibilities(60, -10), 1)
    left = Residuals(vis, np.zeros((48, 48)), CELL.to_value("rad"), NOISE)
    assert left.emission_outside() == (pytest.approx(500, abs=5), 120)
    found = uq.radio.image(vis, size=48, cell=CELL, skies=[blobs((48, 48), s) for s in range(9)])
    assert "emission outside" in found.warnings[0]


def quick_warnings(uvw, data):
    skies = (blobs((48, 48), seed) for seed in range(9))
    return uq.radio.image(
        uq.radio.Visibilities(uvw, data, 1), size=48, cell=CELL, skies=skies
    ).warnings


def test_gain_errors_on_a_bright_source_are_noticed():
    turns = np.linspace(0, 0.2, 5)[:, None] + np.random.default_rng(2).uniform(0, 7, 300)
    radii = np.linspace(3e4, 4e5, 300)
    uvw = np.stack([radii * np.cos(turns), radii * np.sin(turns), 0 * turns], -1).reshape(-1, 3)
    sky = 100 * np.exp(2j * np.pi * uvw[:, :2] @ [8, 6] * CELL.to_value("rad"))
    noise = np.random.default_rng(3).normal(size=(1500, 2)) @ [0.1, 0.1j]
    gains = np.tile(1 + np.random.default_rng(4).normal(size=(300, 2)) @ [0.01, 0.01j], 5)
    assert quick_warnings(uvw, sky + noise) == ()
    assert any("does not fit" in text for text in quick_warnings(uvw, gains * sky + noise))


@pytest.mark.full
def test_too_few_samples_to_measure_the_noise_are_noticed():
    assert "too few" in quick_warnings(UVW[:45], visibilities()[:45])[-1]


def test_output_is_replaced_only_when_asked_and_never_in_part(result, tmp_path, monkeypatch):
    (tmp_path / "psf.fits").write_text("old")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite"):
        result.write(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("jaxuq.radio.figure.summary_figure", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            result.write(tmp_path, overwrite=True)
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        "psf.fits": "old",
        "notes.txt": "mine",
    }
    result.write(tmp_path, overwrite=True)
    assert fits.getdata(tmp_path / "psf.fits").max() == pytest.approx(1, abs=1e-4)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_source_name_stays_text(result, tmp_path):
    header = uq.radio.Header(source="Sgr $\\A^*$ é\n'", telescope="x" * 90)
    vis = uq.radio.Visibilities(UVW, visibilities(), 1, (0.0, np.pi / 2), header)
    dataclasses.replace(result, visibilities=vis).write(tmp_path)
    assert fits.getheader(tmp_path / "image.fits")["OBJECT"] == "Sgr $\\A^*$ ??'"


@pytest.mark.parametrize(
    ("damage", "options", "cause"),
    [
        ("truncated", (), "truncated"),
        ("empty", (), "empty"),
        ("flagged", (), "flagged"),
        ("image", (), "image"),
        ("missing", (), "No such file"),
        ("zeros", (), "zero"),
        (None, ("--cell", "1arcsec"), "too coarse"),
        (None, ("--cell", "0.3"), "unit"),
        (None, ("--cell", "1uas"), "beam"),
        (None, ("--size", "100000"), "memory"),
        (None, ("--size", "0"), "size"),
        (None, ("--gain-error", "5"), "fraction"),
        (None, ("--spectral-index", "nan"), "spectral index"),
        (None, ("--primary-beam", "3"), "primary beam"),
        (None, ("--center", "150,30"), "units"),
        (None, ("--channels", "5:"), "only 1 channels"),
        (None, ("--windows", "1"), "windows"),
        (None, ("--column", "DATA"), "no column"),
        (None, ("--alpha", "90"), "alpha"),
        (None, ("--method", "magic"), "bootstrap"),
        (None, ("--samples", "-1"), "samples"),
        (None, ("--samples", "100000000"), "memory"),
        (None, ("--samples", "2", "--method", "quantiles"), "no draws"),
        (None, ("--beam", "1deg"), "beam"),
        (None, ("--robust", "nan"), "robust"),
        (None, ("--seed", "-1"), "seed"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(file, tmp_path, damage, options, cause):
    bad, ones = tmp_path / "in.uvfits", np.ones(1500)
    {
        "truncated": lambda: bad.write_bytes(file.read_bytes()[:20_000]),
        "empty": bad.touch,
        "flagged": lambda: write_uvfits(bad, UVW, visibilities(), -ones),
        "image": lambda: fits.writeto(bad, np.ones((4, 4))),
        "missing": lambda: None,
        "zeros": lambda: write_uvfits(bad, UVW, 0 * ones, ones),
        None: lambda: bad.write_bytes(file.read_bytes()),
    }[damage]()
    result = run("image", bad, *options, "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert len(result.output.splitlines()) == 1
    assert cause in result.stderr.replace(str(tmp_path), "")
    assert set(tmp_path.iterdir()) <= {bad}


def test_existing_output_is_refused_before_any_work(file, out):
    result = run("image", file, "--out", out)
    assert (result.exit_code, len(result.output.splitlines())) == (1, 1)
    assert "--overwrite" in result.stderr
    assert "not a folder" in run("demo", "--out", file / "below").stderr


@pytest.mark.slow
def test_regions_give_a_table_of_fluxes(file, result, tmp_path):
    ra, dec = SOURCE.ra.deg, SOURCE.dec.deg
    text = f'fk5\ncircle({ra},{dec},2") # text={{#1, =A1}}\nimage\nbox(36,12,9,9,0)\n'
    (tmp_path / "mine.reg").write_text(text)
    words = "image", file, *GRID, "--regions", tmp_path / "mine.reg", "--out", tmp_path
    assert run(*words).exit_code == 0
    table = Table.read(tmp_path / "fluxes.ecsv")
    assert list(table["name"]) == ["#1, =A1", "number 2"] and table["flux"].unit == "Jy"
    assert np.all((table["lower_joint"] < [0.5, 0]) & (table["upper_joint"] > [0.5, 0]))
    assert np.all(
        (table["lower_joint"] <= table["lower"]) & (table["upper"] - table["lower"] < 0.1)
    )
    result.write(tmp_path, overwrite=True)
    assert not (tmp_path / "fluxes.ecsv").exists()


@pytest.mark.slow
def test_understated_noise_voids_the_guarantee(result, tmp_path):
    assert result.is_guaranteed and len(result.drift) == 1
    vis = uq.radio.Visibilities(UVW, visibilities(), 4 / (1500 * NOISE**2))
    found = uq.radio.image(vis, size=48, cell=CELL, trust_weights=True)
    assert found.noise == pytest.approx(NOISE / 2, rel=1e-3) and max(found.drift) <= 0.05
    assert len(found.drift) == 2 and "NOT GUARANTEED" in str(found)
    found.write(tmp_path)
    header = fits.getheader(tmp_path / "upper.fits")
    assert header["GUARANTD"] is False and "NOT GUARANTEED" in " ".join(header["COMMENT"])


FEW_SKIES = [blobs((48, 48), seed) for seed in range(9)]


@pytest.mark.slow
def test_the_gan_writes_a_cube_of_draws(file, result, tmp_path):
    fits.writeto(tmp_path / "skies.fits", np.stack(FEW_SKIES))
    words = "image", file, *GRID, "--skies", tmp_path / "skies.fits", "--out", tmp_path
    assert run(*words, "--method", "gan", "--samples", 8).exit_code == 0
    cube, header = fits.getdata(tmp_path / "samples.fits", header=True)
    assert cube.shape == (1, 8, 48, 48) and header["METHOD"] == "gan"
    assert (header["CTYPE3"], header["BUNIT"], header["CRPIX1"]) == ("SAMPLE", "Jy/beam", 25)
    image = fits.getdata(tmp_path / "image.fits")
    residual = fits.getdata(tmp_path / "residual.fits")
    np.testing.assert_allclose(cube.mean(axis=1), (image - residual)[0], atol=0.03 * NOISE)
    assert 0 < cube.std(axis=1).max() < 10 * NOISE
    assert image.max() == pytest.approx(0.5, abs=5 * NOISE)
    for name in uq.radio.FILES:
        (tmp_path / name).unlink()
    assert "samples.fits exists" in run(*words, "--samples", 8).stderr
    result.write(tmp_path, overwrite=True)
    assert not (tmp_path / "samples.fits").exists()  # it would not be of these images
    (tmp_path / "samples.fits").write_text("mine")
    result.write(tmp_path, overwrite=True)
    assert (tmp_path / "samples.fits").read_text() == "mine"


@pytest.mark.full
@pytest.mark.parametrize("method", ["quantiles", "gunet", "unrolled", "pnp", "ridge"])
def test_other_methods(method):
    faint = 0.1 * visibilities() + 0.9 * noise()
    found = uq.radio.image(
        uq.radio.Visibilities(UVW, faint, 1), size=48, cell=CELL, skies=FEW_SKIES, method=method
    )
    assert (found.method, found.fallback) == (method, None)
    assert found.image.max() == pytest.approx(0.05, abs=5 * NOISE)
    assert (found.lower < found.image).all() and (found.image < found.upper).all()


def test_a_network_that_does_not_fit_gives_way(file, tmp_path):
    found = uq.radio.image(file, size=48, cell=CELL, skies=FEW_SKIES, method="unet")
    assert found.method == "bootstrap" and "in place of unet: its image does not fit" in str(found)
    assert found.image.max() == pytest.approx(0.5, abs=5 * NOISE)
    found.write(tmp_path)
    assert "in place of unet" in " ".join(fits.getheader(tmp_path / "upper.fits")["COMMENT"])


def test_a_network_outside_its_range_gives_way(file, monkeypatch):
    narrow = uq.Trained((("dirty peak over noise", 1.0, 10.0),))
    network = replace(uq.pretrained("radio-unet"), trained=narrow)
    monkeypatch.setattr("jaxuq.radio.methods.pretrained", lambda _: network)
    found = uq.radio.image(file, size=48, cell=CELL, skies=FEW_SKIES, method="unet")
    assert found.method == "bootstrap" and "outside the range" in found.summary()["fallback"]
