import gzip

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table

from jaxuq import lensing

RNG = np.random.default_rng(0)
ROWS = np.round(
    np.c_[RNG.uniform(-0.05, 0.05, (60, 2)) % 360, RNG.normal(0, 0.3, (60, 2)), 1 + RNG.random(60)],
    5,
)
ROWS[:, 1] = np.round((ROWS[:, 1] + 180) % 360 - 180 - 30, 5)
NAMES = ["ra", "dec", "e1", "e2", "weight"]
CLEAN = Table(ROWS, names=NAMES)


def text(header=NAMES, mark=",", top="", gap="", end="\n"):
    lines = [mark.join(header), *(mark.join(map(str, row)) for row in ROWS)]
    return top + end.join([*lines[:5], *[gap] * bool(gap), *lines[5:]]) + end


SAVED = {
    "plain": text(),
    "upper case": text(["RA", "Dec", "E1", "E2", "W"]),
    "semicolons": text(mark=";"),
    "tabs": text(mark="\t"),
    "spaces": text(mark="   "),
    "padded": text(mark=" , "),
    "comments": text(top='# made by, a; pipeline\n\n"# second, line",,,,\n'),
    "blank rows": text(gap=",,,,") + "\n \n",
    "windows": text(top="\ufeff", end="\r\n"),
    "commented header": text(["# ra", *NAMES[1:]], " ", top="# a survey\n"),
    "title": text(top="My survey, release 2\nsep=,\n"),
    "ruled": text(["# ra", *NAMES[1:]], " ").replace("weight\n", "weight\n# -----\n#\n"),
    "other separator": "# ra, dec, e1, e2, weight\n" + text(mark="\t").partition("\n")[2],
    "labelled": "# id " + text(mark=" ").replace("\n", "\nJ0 ")[:-3],
    "other weight": text([*NAMES[:4], "recal_weight"]),
    "sextractor": "".join(f"#   {n} {name.upper()}\n" for n, name in enumerate(NAMES, 1))
    + text(mark=" ").partition("\n")[2],
    "quoted": text([f'"{name}"' for name in NAMES]),
}


def assert_clean(found):
    expected = lensing.bin_catalogue(CLEAN, "1arcmin")
    assert np.allclose(found.shear, expected.shear) and np.allclose(found.sigma, expected.sigma)


@pytest.mark.parametrize("name", SAVED)
def test_text_as_people_save_it(name, tmp_path):
    (path := tmp_path / "galaxies.csv").write_bytes(SAVED[name].encode())
    assert_clean(lensing.bin_catalogue(path, "1arcmin"))


def test_gzipped_text_and_a_later_table_in_spelled_out_radians(tmp_path):
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(text().encode()))
    assert_clean(lensing.bin_catalogue(path, "1arcmin"))
    objects = fits.table_to_hdu(Table(ROWS * [np.pi / 180, 1, 1, 1, 1], names=NAMES))
    objects.columns["ra"].unit = "RADIANS"
    hdus = [fits.PrimaryHDU(), fits.table_to_hdu(Table({"card": [1]})), objects]
    fits.HDUList(hdus).writeto(path := tmp_path / "b.cat")
    assert_clean(lensing.bin_catalogue(path, "1arcmin"))


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz", "a.ecsv"])
def test_tables_with_units_and_other_names(name, tmp_path):
    table = Table(ROWS, names=["ALPHA_J2000", "DELTA_J2000", "mine_1", "mine_2", "weight"])
    table["ALPHA_J2000"] = np.radians(ROWS[:, 0]) * units.rad
    table.write(tmp_path / name)
    columns = {"e1": "mine_1", "e2": "MINE_2"}
    assert_clean(lensing.bin_catalogue(tmp_path / name, "1arcmin", columns=columns))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no galaxies"),
        ("ra,dec,e1\n1,2,3\n", "no column could be e2"),
        ("ra,dec,e1,g1,e2\n1,2,0,0,0\n", "several columns could be e1"),
        ("ra;dec;e1;e2\n1,5;2,5;0,1;0,2\n", "decimals with a point"),
        ("ra,dec,e1,e2\n1,2,0,0\n1,2,nan,0\n", "first in row 2"),
        ("ra,dec,e1,e2\n1,2,0,0\n1,2,-99,0\n", "beyond 5"),
        ("ra,dec,e1,e2\n1,2,0,0\n1,2,,0\n", "e1 is missing"),
        ("1 2 0 0\n", "no header"),
        ("ra,dec,e1,e2\n1,2,0,0\n90,2,0,0\n", "split the catalogue"),
    ],
)
def test_bad_catalogues_name_the_cause(content, message, tmp_path):
    (path := tmp_path / "galaxies.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        lensing.bin_catalogue(path, "1arcmin")


@pytest.mark.parametrize("dec", [0, 89.9])
def test_a_lens_appears_where_it_is_with_no_b_mode(dec):
    centre = SkyCoord(0, dec, unit="deg")
    galaxies = centre.directional_offset_by(
        RNG.uniform(0, 360, 40000) * units.deg, 20 * np.sqrt(RNG.random(40000)) * units.arcmin
    )
    lens = centre.directional_offset_by(60 * units.deg, 4 * units.arcmin)
    half_square = galaxies.separation(lens).arcmin ** 2 / (2 * 2.0**2)
    tangential = -np.expm1(-half_square) / half_square - np.exp(-half_square)
    # With east to the left, a position angle runs anticlockwise from the y axis.
    shapes = -0.1 * tangential * np.exp(2j * (galaxies.position_angle(lens).rad + np.pi / 2))
    table = {"ra": galaxies.ra.deg, "dec": galaxies.dec.deg, "e1": shapes.real, "e2": shapes.imag}
    binned = lensing.bin_catalogue(table, "1arcmin")
    e, b = map(np.asarray, lensing.kaiser_squires(binned.shear))
    assert (
        binned.wcs.pixel_to_world(*np.unravel_index(e.argmax(), e.shape)[::-1])
        .separation(lens)
        .arcmin
        < 0.8
    )
    assert e.max() == pytest.approx(0.1, rel=0.1) and b.std() < 0.1 * e.std()
    flipped = lensing.kaiser_squires(lensing.bin_catalogue(table, "1arcmin", flip_e2=True).shear)
    assert flipped.b.std() > 0.7 * flipped.e.std()


def test_sigma_is_the_scatter_of_the_weighted_mean():
    count = 50000
    table = dict(
        zip(
            NAMES,
            (*RNG.random((2, count)), *RNG.normal(0, 0.3, (2, count)), RNG.random(count)),
            strict=True,
        )
    )
    binned = lensing.bin_catalogue(table, "1arcmin")
    seen = binned.sigma > 0
    assert np.std(binned.shear[seen] / binned.sigma[seen]) == pytest.approx(np.sqrt(2), rel=0.03)
    assert binned.counts.sum() == count
