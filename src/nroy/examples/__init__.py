"""The built-in simulators and their studies."""
