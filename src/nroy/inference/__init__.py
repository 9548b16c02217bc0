"""Tuning, posteriors, forecasts and sensitivity."""
