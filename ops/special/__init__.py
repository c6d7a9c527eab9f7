"""Special functions. Their coefficients are derived where they are used, so there are no stored tables."""
