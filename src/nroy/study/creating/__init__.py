"""Stating a new study."""
