"""What a fixed mixture can do: score, sample and be stored."""
