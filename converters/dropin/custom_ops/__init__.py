"""Custom ops, in the four ways that torch's exporters take them. Each becomes a lowering for one export."""
