"""Finding, measuring and sampling sets and densities. Nothing here knows of emulators."""
