"""Turns one operator call at a time into graph nodes, with its views, writes and run-time checks."""
