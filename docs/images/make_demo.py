"""Draw the README's picture: python docs/images/make_demo.py."""

import io
from pathlib import Path

import matplotlib.style
from PIL import Image

import jaxuq as uq

KNEE = 4  # times the noise; the colours are linear under it and logarithmic over it


def draw(result, path):
    truth = result.beam.convolution(result.image.shape, result.cell)(result.truth)
    panels = {
        "Dirty image": result.dirty,
        "Lower bound": result.lower,
        "Image": result.image,
        "Upper bound": result.upper,
        "Truth": truth,
    }
    in_mjy = {title: 1e3 * image for title, image in panels.items()}
    with matplotlib.style.context(["dark_background", {"font.size": 15}]):
        figure = uq.plot.images(in_mjy, knee=KNEE * 1e3 * result.noise, vmin=0)
        figure.axes[-1].set_ylabel("mJy/beam")
        figure.axes[-1].set_yticks([0, 0.1, 1, 5], ["0", "0.1", "1", "5"])
        figure.get_layout_engine().set(h_pad=0.12)
        figure.savefig(file := io.BytesIO(), dpi=100)
    Image.open(file).convert("RGB").save(path, optimize=True)


if __name__ == "__main__":
    draw(uq.radio.demo(progress=True), Path(__file__).with_name("demo.png"))
