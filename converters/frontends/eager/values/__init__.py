"""What a model computes with while it is traced: tensors, numbers and lists that stand for values of the graph."""
