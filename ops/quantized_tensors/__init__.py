"""PyTorch's own quantized tensors, and the ops that the modules of `torch.ao.nn.quantized` call on them."""
