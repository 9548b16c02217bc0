"""One module for each family of figures. Each takes a snapshot and a view, and gives a chart."""
