"""Resampling: to a new size, and at the points of a grid."""
