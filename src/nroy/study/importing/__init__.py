"""Storing runs that were made elsewhere."""
