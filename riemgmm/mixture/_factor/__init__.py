"""Factor analysers, Σ = ΛΛᵀ + Ψ, at a cost that is linear in the number of columns."""
