"""The tests of the capture, which export models as users do."""
