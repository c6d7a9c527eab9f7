"""Says what keeps a model from converting, or where its file leaves PyTorch."""
