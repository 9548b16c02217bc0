"""Emulators: the protocol that the rest of nroy sees, and the kinds that follow it."""
