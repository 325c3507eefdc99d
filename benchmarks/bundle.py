"""Compare the optimisers over Gaussians with one another, and the black-box one with pycma.

    python -m benchmarks.bundle [--quick] [--only newton|2|10|40] [--figures docs/figures]

The tables are Markdown. In the black-box ones, ">n (v)" is a median run that stopped after n
evaluations at the value v, "[a/b]" counts the runs solved, and † marks a held-out function.
"""

import argparse
import io
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import bundle_black_box, bundle_newton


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
    parser.add_argument("--only", choices=["newton", *map(str, bundle_black_box.PLANS)])
    parser.add_argument("--figures", type=Path, help="the folder to write the figures to")
    options = parser.parse_args()
    folder = None if options.quick else options.figures
    if options.only in (None, "newton"):
        runs = bundle_newton.compare(options.quick)
        if folder:
            save(bundle_newton.draw, runs, (8, 3.2), folder / "bundle-newton.png")
    plans = bundle_black_box.QUICK_PLANS if options.quick else bundle_black_box.PLANS
    plans = {d: plan for d, plan in plans.items() if options.only in (None, str(d))}
    results = bundle_black_box.compare(plans)
    if folder and 10 in plans:
        save(bundle_black_box.draw, results, (10, 4.6), folder / "bundle-black-box.png")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
