"""A module for each command: it loads, calls the core once, and stores."""
