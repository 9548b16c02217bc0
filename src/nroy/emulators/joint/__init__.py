"""Emulating all the points of a curve, or the cells of a field, at once."""
