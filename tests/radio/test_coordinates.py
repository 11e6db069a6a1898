import numpy as np
import pytest
import regions
from astropy import units
from astropy.coordinates import SkyCoord

import jaxuq as uq

CENTER = SkyCoord(187.7, 60.0, unit="deg")
VIS = uq.radio.Visibilities([[1e3, 0, 0]], [1], 1.0, (CENTER.ra.rad, CENTER.dec.rad))


def circle(east, north, radius=1.2, **meta):
    where = CENTER.spherical_offsets_by(east * units.arcsec, north * units.arcsec)
    return regions.CircleSkyRegion(where.galactic, radius * units.arcsec, meta=meta)


def mask(region, vis=VIS):
    return uq.radio.sky_mask(region, vis, (20, 31), "1arcsec")


def test_north_is_up_the_rows_and_east_down_the_columns():
    assert np.argwhere(mask(circle(5, 3))).tolist() == [
        [12, 10],
        [13, 9],
        [13, 10],
        [13, 11],
        [14, 10],
    ]


def test_regions_join_and_exclude():
    pixel = regions.CirclePixelRegion(regions.PixCoord(30, 2), 0.5)
    found = mask([circle(0, 0), circle(0, 0, 0.5, include=False), pixel])
    assert found.sum() == 5 and found[2, 30] and not found[10, 15]


def test_bad_regions():
    with pytest.raises(ValueError, match="off the image"):
        mask(circle(100, 0))
    with pytest.raises(ValueError, match="phase centre"):
        mask(circle(0, 0), uq.radio.Visibilities([[1e3, 0, 0]], [1], 1.0))
    with pytest.raises(TypeError, match="regions package"):
        mask("circle")
