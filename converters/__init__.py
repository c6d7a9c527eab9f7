"""The public face: `export`, `check`, `verify` and what they take and give. docs/architecture.md has the map."""
