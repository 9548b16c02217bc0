"""nroy: not ruled out yet."""
