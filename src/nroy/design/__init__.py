"""Which simulator runs to make, and which experiment."""
