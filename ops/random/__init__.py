"""Random tensors. They have PyTorch's distributions, but the runtime seeds them, so not its values."""
