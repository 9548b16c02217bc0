"""Calls simulators and yields their results."""
