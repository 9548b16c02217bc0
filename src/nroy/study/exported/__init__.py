"""Exported models: one file that needs no study, and what it gives when it is loaded."""
