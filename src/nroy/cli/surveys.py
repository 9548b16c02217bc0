"""The command that merges surveys into observations."""
