"""Each folder turns one kind of model into calls on the engine. None imports another."""
