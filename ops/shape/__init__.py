"""Views, copies, casts, joins and splits."""
