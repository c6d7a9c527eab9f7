"""Sorting, order statistics, searching and counting."""
