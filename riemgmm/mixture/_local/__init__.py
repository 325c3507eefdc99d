"""From one start to its local optimum."""
