"""The commands that draw a study."""
