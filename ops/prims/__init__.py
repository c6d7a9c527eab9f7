"""torch.ops.prims, on the code of the ATen lowerings."""
