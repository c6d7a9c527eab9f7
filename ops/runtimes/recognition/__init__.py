"""Finds layers in a graph from what its nodes compute, for the passes that write them another way."""
