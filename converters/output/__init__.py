"""From the finished graph to a model, its files, and its runs."""
