"""Sums, extremes, moments, norms and scans."""
