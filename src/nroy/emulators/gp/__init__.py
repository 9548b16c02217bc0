"""The Bayes linear emulator of one output, over any number of levels. Arrays only."""
