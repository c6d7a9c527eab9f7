"""Tests of the passes that rewrite whole layers: what they take, and the near misses that they leave."""
