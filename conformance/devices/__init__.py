"""What can run the models. These modules import no torch, so the worker process that uses them restarts quickly."""
