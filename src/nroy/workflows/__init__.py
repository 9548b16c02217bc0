"""One module per verb: each loads, calls the mathematics, and stores."""
