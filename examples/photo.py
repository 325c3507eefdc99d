"""Fit a mixture to the colours of a photo, and save a picture of the result.

python examples/photo.py [PHOTO] [-k 8] [-o colours.png]
"""

import argparse
import time

import numpy as np
from matplotlib import cbook
from matplotlib.figure import Figure
from PIL import Image, ImageOps

import riemgmm

# Rounding to whole levels is noise of this variance, so no colour is sharper than that.
ROUNDING_VARIANCE = 1 / 12


def read_photo(path):
    """An upright photo as (height, width, 3) levels from 0 to 255."""
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        return np.asarray(upright.convert("RGB"))


def draw(photo, mixture):
    pixels, palette = photo.reshape(-1, 3), (mixture.means / 255).clip(0, 1)
    figure = Figure(figsize=(11, 4), layout="constrained")
    original, reduced, cloud = figure.subplots(1, 3)
    original.imshow(photo)
    reduced.imshow(palette[mixture.predict(pixels)].reshape(photo.shape))
    for axes, title in ((original, "The photo"), (reduced, "Each pixel's component")):
        axes.set(title=title, xticks=[], yticks=[])
    riemgmm.plot.mixture(mixture.marginal([0, 2]), pixels[:, [0, 2]], ax=cloud)
    cloud.set(title="The mixture, in two channels", xlabel="red", ylabel="blue")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    shipped = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    parser.add_argument("photo", nargs="?", default=shipped, help="by default, matplotlib's own")
    parser.add_argument("-k", type=int, default=8, help="the number of colours")
    parser.add_argument("-o", "--output", default="colours.png")
    arguments = parser.parse_args()
    try:
        photo, began = read_photo(arguments.photo), time.perf_counter()
        result = riemgmm.fit(photo.reshape(-1, 3), arguments.k, reg_covar=ROUNDING_VARIANCE, rng=0)
        print(f"{result}\nFitted {photo.size // 3:,} pixels in {time.perf_counter() - began:.2f} s")
        draw(photo, result.mixture).savefig(arguments.output, dpi=90)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"Saved {arguments.output}")


if __name__ == "__main__":
    main()
