"""The families behind torch.nn."""
