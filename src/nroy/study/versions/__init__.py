"""Telling one version of the simulator from another, so that their runs are never pooled unsaid."""
