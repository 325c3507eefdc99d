"""Many starts, and the choice among their local optima."""
