"""The builder, the registry, type promotion and the legalizer."""
