"""Where the rows are, and how they reach a kernel."""
