"""What the user states: inputs, levels, outputs, observations and discrepancy."""
