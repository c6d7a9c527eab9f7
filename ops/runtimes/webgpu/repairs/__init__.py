"""Ways round the kernels that the provider takes, and then fails on or gets wrong."""
