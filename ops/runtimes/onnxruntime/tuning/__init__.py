"""What makes a file faster on the CPU provider, and never changes a result. `target.TUNING` names each."""
