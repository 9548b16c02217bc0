"""Calibration problems with exact answers, and the scores of `match` on them."""
