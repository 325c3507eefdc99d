import pytest

from riemgmm.optimize import LBFGS, ConjugateGradient, GradientDescent, StrongWolfe, TrustRegions

SOLVERS = {
    "rgd": GradientDescent(),
    "rgd-wolfe": GradientDescent(line_search=StrongWolfe()),
    "fletcher-reeves": ConjugateGradient(beta="fletcher-reeves"),
    "polak-ribiere": ConjugateGradient(beta="polak-ribiere"),
    "hestenes-stiefel": ConjugateGradient(beta="hestenes-stiefel"),
    "lbfgs": LBFGS(),
    "lbfgs-wolfe": LBFGS(memory=5, line_search=StrongWolfe()),
    "trust-regions": TrustRegions(),
}


@pytest.fixture(params=SOLVERS)
def solver(request):
    return SOLVERS[request.param]
