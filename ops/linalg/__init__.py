"""Linear algebra: factorizations, solvers, spectra and matrix functions."""
