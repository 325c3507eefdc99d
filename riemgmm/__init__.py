"""Gaussian mixtures by Riemannian optimisation, and a toolkit for manifolds."""
