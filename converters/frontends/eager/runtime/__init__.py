"""What rewritten code calls. On plain values each function does what Python does; on traced ones it builds a graph."""
