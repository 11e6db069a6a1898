import numpy as np
import pytest

import jaxuq as uq
from jaxuq.radio.region_files import read_apertures

VIS = uq.radio.Visibilities([[1e3, 0, 0]], [1], 1.0, np.radians([150, 30]))
DS9 = """# Region file format: DS9 version 4.1
global color=green dashlist=8 3 width=1 font="helvetica 10 normal roman" select=1 highlite=1 \
dash=0 fixed=0 edit=1 move=1 delete=1 include=1 source=1
"""
# Each is a circle of 2.5 pixels, 3 north of the centre.
FILES = {
    "sexagesimal": DS9 + 'fk5\ncircle(10:00:00.0000,+30:00:03.000,2.500") # text={core}\n',
    "physical": DS9 + "physical\ncircle(17,20,2.5) # color=red text={core}\n",
    "annotated": DS9
    + "image\n# text(5,5) text={a caption}\n# vector(3,3,5,45) vector=1\n"
    + "# ruler(1,1,9,9) ruler=image image\ncircle(17,20,2.5) # text={core}\n",
    "carta ds9": "# Region file format: DS9 CARTA 4.1.0\n"
    + 'global color=#2EE6D6 dashlist=8 3 width=1 font="helvetica 10 normal roman" select=1\n'
    + 'icrs\ncircle(150.000000000, 30.000833333, 2.5000") # color=#2EE6D6 width=2 text={core}\n',
    "crtf": "#CRTFv0 CASA Region Text Format version 0\n"
    + "circle [[150.00000000deg, 30.00083333deg], 2.5000arcsec] coord=ICRS, linewidth=2, "
    + "linestyle=-, symsize=1, symthick=1, color=2EE6D6, font=Helvetica, fontsize=10, "
    + 'fontstyle=bold, usetex=false, label="core", labelcolor=green, labelpos=top\n',
    "crtf pixels": "#CRTFv0 CASA Region Text Format version 0\n"
    + "symbol [[3pix, 3pix], .] coord=ICRS\nann circle [[9pix, 9pix], 2pix] coord=ICRS\n"
    + 'circle [[16.0000pix, 19.0000pix], 2.5000pix] coord=ICRS, linewidth=2, label="core"\n',
    "points": "image\npoint(3,3) # point=cross\nline(1,1,9,9) # line=0 0\n"
    + "circle(17,20,2.5) # text={core}\n",
    "crtf ellipse": "#CRTFv0 CASA Region Text Format version 0\n"
    + "ellipse [[10:00:00.00000, +030.00.03.0000], [2.5000arcsec, 2.5000arcsec], 0.00000000deg] "
    + 'coord=J2000, corr=[I], linewidth=2, color=2EE6D6, label="core"\n',
}


def masks(tmp_path, text, **options):
    (tmp_path / "mine.reg").write_text(text, **options)
    found = read_apertures(tmp_path / "mine.reg")
    return {each.name: each.mask(VIS, (32, 32), np.radians(1 / 3600)) for each in found}


@pytest.mark.parametrize("options", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
@pytest.mark.parametrize("name", FILES)
def test_files_as_they_are_saved(tmp_path, name, options):
    rows, columns = np.indices((32, 32))
    found = masks(tmp_path, FILES[name], **options)
    assert [*found] == ["core"]
    assert np.array_equal(found["core"], np.hypot(rows - 19, columns - 16) < 2.5)


def test_labels_stay_as_they_were_typed(tmp_path):
    text = "image\ncircle(9,9,2) # text={007}\nannulus(20.5,20,0,3) # text={NGC 1, (b}\n"
    assert [*masks(tmp_path, text)] == ["007", "NGC 1, (b"]


def test_an_excluded_region_is_taken_from_the_others(tmp_path):
    found = masks(tmp_path, "image\nbox(10,10,5,5,0)\n-circle(10,10,1.2)\nbox(20,20,3,3,0)\n")
    assert {name: mask.sum() for name, mask in found.items()} == {"number 1": 20, "number 2": 9}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image\ncircle(90,9,2) # text={far}\n", "'far'.*off the image"),
        ("image\ncircle(9,9,2)\ncircle(31,9,5)\n", "'number 2'.*off the image"),
        ("image\ncircle(9,9,2)\ncircel(9,9,2)\n", "mine.reg.*circel"),
        ("image\ncircle(9,9,2)\ncircle(9,nine,2)\n", "mine.reg.*nine"),
        ("circle(9,9,2)\n", "mine.reg"),
        ("#CRTFv0\ncircle[[1deg]]\n", "mine.reg"),
        ("image\npolygon(3,3,13,3,13,13,3,1", "cut short"),
        ("", "mine.reg"),
    ],
)
def test_bad_files(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        masks(tmp_path, text)
