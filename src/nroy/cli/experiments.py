"""The command that chooses the next measurement."""
