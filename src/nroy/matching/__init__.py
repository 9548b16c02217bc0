"""Implausibility, waves, the region, and the compiled sweep."""
