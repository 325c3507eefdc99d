"""Compare the natural gradient with the Newton methods, in Markdown tables.

python -m benchmarks.bundle [--quick] [--figures docs/figures]
"""

import argparse
import io
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import bundle_newton


def save(draw, results, size, path):
    """Draw a figure, and write it with a palette, which makes the file several times smaller."""
    import matplotlib
    from matplotlib.figure import Figure
    from PIL import Image

    buffer = io.BytesIO()
    with matplotlib.rc_context({"font.size": 9, "axes.titlesize": 9, "figure.labelsize": 10}):
        figure = Figure(figsize=size, dpi=100, layout="constrained")
        draw(results, figure)
        figure.savefig(buffer, format="png")
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.open(buffer).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE).save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a few small runs, with no figures")
    parser.add_argument("--figures", type=Path, help="the folder to write the figures to")
    options = parser.parse_args()
    runs = bundle_newton.compare(options.quick)
    if options.figures and not options.quick:
        save(bundle_newton.draw, runs, (8, 3.2), options.figures / "bundle-newton.png")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
