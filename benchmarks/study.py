"""Run Renard & Müller's experiments, those that they left undone, and some more.

    python -m benchmarks.study [SECTION ...] [--quick] [--seconds 10]

Tables are printed as Markdown, and figures go to docs/figures. `--quick` runs every section at a
small size and keeps no figure. The exit status is 1 if a result that must hold does not.
"""

import argparse
import dataclasses
import tempfile
import time
import warnings
from pathlib import Path

from threadpoolctl import threadpool_limits

import riemgmm
from benchmarks import study_beyond, study_paper, study_pymanopt
from benchmarks.study_tools import Plan

SECTIONS = {
    "checks": study_paper.checks,
    "components": study_paper.components,
    "dimensions": study_paper.dimensions,
    "errors": study_paper.errors,
    "growth": study_beyond.growth,
    "geometry": study_beyond.geometry,
    "overlap": study_beyond.overlap,
    "constrained": study_beyond.constrained,
    "pymanopt": study_pymanopt.compare,
}
FIGURES = Path(__file__).parents[1] / "docs" / "figures"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"by default all of: {', '.join(SECTIONS)}")
    parser.add_argument("--quick", action="store_true", help="small sizes, and no figures kept")
    parser.add_argument("--seconds", type=float, help="the limit on a run; the paper's is 10")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1), warnings.catch_warnings():
        # The tables count both kinds.
        warnings.simplefilter("ignore", riemgmm.DegeneracyWarning)
        warnings.simplefilter("ignore", riemgmm.ConvergenceWarning)
        plan = Plan(FIGURES)
        if arguments.quick:
            plan = Plan(Path(scratch), quick=True, starts=1, datasets=2, seconds=0.05)
        plan = dataclasses.replace(plan, seconds=arguments.seconds or plan.seconds)
        for name in arguments.sections or SECTIONS:
            print(f"\n## {name}\n")
            began = time.perf_counter()
            SECTIONS[name](plan)
            print(f"({time.perf_counter() - began:.0f} s)", flush=True)
    if plan.failures:
        raise SystemExit("\n".join(["FAILED:", *plan.failures]))


if __name__ == "__main__":
    main()
