"""Variational Bayes: the priors, their bound, and the search for its maximum."""
