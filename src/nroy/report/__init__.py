"""Figures and the HTML report, drawn from an immutable snapshot."""
