"""torch.masked, which is Python over the other families' ops: it has cases, and needs no lowerings."""
