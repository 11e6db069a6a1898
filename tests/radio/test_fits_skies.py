import gzip

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given, strategies as st
from uvfits_writer import write_uvfits

from jaxuq.radio.fits_skies import read_skies

pytestmark = pytest.mark.filterwarnings("error")
IMAGE = np.arange(1.0, 21).reshape(4, 5)
shapes = lambda least: st.tuples(st.integers(least, 30), st.integers(least, 30))


def write(path, array, **cards):
    fits.writeto(path, array, fits.Header(cards), overwrite=True)
    return path


def refusal(path, action):
    with pytest.raises(ValueError) as caught:
        action()
    message = str(caught.value)
    assert message.startswith(f"{path}: ") and "\n" not in message
    return message.removeprefix(str(path))


def test_an_image_of_the_right_shape_is_unchanged_whatever_its_pixel_size(tmp_path):
    (sky,) = read_skies(str(write(tmp_path / "a.fits", IMAGE[None, None], CDELT2=3.0)), (4, 5))
    assert sky.dtype == np.float32
    np.testing.assert_array_equal(sky, IMAGE)


@given(shapes(2), shapes(0))
def test_a_small_image_is_padded_about_its_centre(tmp_path_factory, size, margin):
    image = np.random.default_rng(0).random(size, np.float32)
    shape = tuple(np.add(size, margin))
    (sky,) = read_skies([write(tmp_path_factory.mktemp("sky") / "a.fits", image)], shape)
    before = [new // 2 - old // 2 for old, new in zip(size, shape, strict=True)]
    padding = [(b, m - b) for b, m in zip(before, margin, strict=True)]
    np.testing.assert_array_equal(sky, np.pad(image, padding))


@given(shapes(2), shapes(1))
def test_any_image_keeps_its_flux_and_its_centre(tmp_path_factory, size, shape):
    cube = np.stack([np.random.default_rng(0).random(size), np.zeros(size)])
    cube[1, size[0] // 2, size[1] // 2] = 3
    sky, point = read_skies(write(tmp_path_factory.mktemp("sky") / "a.fits", cube), shape)
    assert sky.shape == shape and sky.min() >= 0
    assert sky.sum() == pytest.approx(cube[0].sum(), rel=1e-5)
    assert point[shape[0] // 2, shape[1] // 2] == pytest.approx(3)


def test_a_large_image_is_binned_by_one_factor_on_both_axes(tmp_path):
    image = np.random.default_rng(0).random((15, 9))
    (sky,) = read_skies(write(tmp_path / "a.fits", image), (5, 5))
    binned = image.reshape(5, 3, 3, 3).sum(axis=(1, 3))
    np.testing.assert_allclose(sky, np.pad(binned, [(0, 0), (1, 1)]), atol=1e-6)


def test_folders_are_sorted_and_hold_other_things(tmp_path):
    for value, name in enumerate(["d.fts", "c.fits.gz", "b.FIT", "a.fits"], 1):
        write(tmp_path / name, IMAGE * value)
    for name in ["notes.txt", "._a.fits"]:
        (tmp_path / name).write_text("not an image")
    (tmp_path / "logs.tar.gz").write_bytes(gzip.compress(b"not an image"))
    (tmp_path / "old.fits").mkdir()
    skies = read_skies([write(tmp_path / "named.img", IMAGE * 9), tmp_path], (4, 5))
    assert [sky[0, 0] for sky in skies] == [9, 4, 3, 2, 1]
    assert [sky[0, 0] for sky in skies[1::2]] == [4, 2]
    assert skies[np.int64(-1)][0, 0] == 1


@pytest.mark.parametrize(
    ("leading", "cards", "expected"),
    [
        ((3,), {}, [1, 2, 3]),
        ((1, 3), {}, [1, 2, 3]),
        ((3, 1), {}, [1, 2, 3]),
        ((4, 1), {"CTYPE4": "STOKES"}, [1]),
        ((2, 4), {"CTYPE3": "STOKES"}, [1, 5]),
    ],
)
def test_each_plane_of_total_intensity_is_a_sky(tmp_path, leading, cards, expected):
    cube = np.arange(1, np.prod(leading) + 1).reshape(*leading, 1, 1) * IMAGE
    skies = read_skies(write(tmp_path / "a.fits", cube, **cards), (4, 5))
    np.testing.assert_array_equal(list(skies), np.multiply.outer(expected, IMAGE))


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
def test_the_first_image_may_be_in_an_extension(tmp_path, kind):
    table = fits.BinTableHDU.from_columns([fits.Column("a", "E", array=[1.0])])
    hdus = [fits.PrimaryHDU(), table, kind(IMAGE.astype("i2")), fits.ImageHDU(-IMAGE)]
    fits.HDUList(hdus).writeto(tmp_path / "a.fits")
    np.testing.assert_array_equal(list(read_skies(tmp_path, (4, 5))), [IMAGE])


def test_blanked_pixels_become_zero(tmp_path):
    write(tmp_path / "float.fits", np.where(IMAGE == 7, np.nan, IMAGE))
    path = write(tmp_path / "integer.fits", (2 * IMAGE).astype("i2"), BLANK=14)
    fits.setval(path, "BSCALE", value=0.5)
    expected = np.where(IMAGE == 7, 0, IMAGE)
    np.testing.assert_array_equal(list(read_skies(tmp_path, (4, 5))), [expected, expected])


@pytest.mark.parametrize(
    ("value", "cause"), [(0, "zero"), (np.nan, "blank"), (np.inf, "infinite"), (1e300, "too large")]
)
def test_bad_pixels_are_refused_only_when_they_are_read(tmp_path, value, cause):
    path = write(tmp_path / "a.fits", np.stack([IMAGE, np.where(IMAGE == 7, value, 0)]))
    skies = read_skies(path, (8, 8))
    assert skies[0].sum() == IMAGE.sum()
    message = refusal(path, lambda: skies[1])
    assert cause in message and "plane at [1]" in message


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.mkdir(), "folder has no"),
        (lambda path: path.write_text("a picture"), "not a FITS file"),
        (lambda path: path.write_bytes(write(path, IMAGE).read_bytes()[:2900]), "truncated"),
        (lambda path: write(path, np.ones(5)), "no image"),
        (lambda path: write(path, np.ones((9, 1, 1))), "not an image"),
        (lambda path: write(path, np.ones((2, 2, 4, 4))), "neither an image nor a cube"),
        (lambda path: write_uvfits(path, np.ones((2, 3)), [1, 1], 1), "no image"),
    ],
)
def test_bad_files_are_refused_up_front(tmp_path, make, cause):
    make(path := tmp_path / "a.fits")
    assert cause in refusal(path, lambda: read_skies(path, (4, 5)))


def test_a_file_listed_twice_is_refused_under_any_name(tmp_path):
    path = write(tmp_path / "a.fits", IMAGE)
    (tmp_path / "sub").mkdir()
    assert "twice" in refusal(path, lambda: read_skies([tmp_path / "sub/../a.fits", path], (4, 5)))
    assert "twice" in refusal(path, lambda: read_skies([tmp_path, path], (4, 5)))


def test_bad_arguments(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.fits"):
        read_skies(tmp_path / "absent.fits", (4, 5))
    with pytest.raises(ValueError, match="no FITS files"):
        read_skies([], (4, 5))
    with pytest.raises(ValueError, match="shape"):
        read_skies(tmp_path, (4, 0))


def test_m31_is_read_despite_its_broken_header(data):
    (sky,) = read_skies(data / "radio/benchmark/M31.fits", (256, 256))
    (small,) = read_skies(data / "radio/benchmark/M31.fits", (64, 100))
    assert sky.max() == pytest.approx(1.006458163)
    assert small.sum() == pytest.approx(sky.sum(), rel=1e-5)
