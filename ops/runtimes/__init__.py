"""A folder for each runtime: its kernels, its repairs and its tuning."""
