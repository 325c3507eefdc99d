"""The pass over the rows, its moments, and the kernels that do the arithmetic on a block."""
