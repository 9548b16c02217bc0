"""Bayes linear emulators of one output, over any number of levels. Arrays only."""
