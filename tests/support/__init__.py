"""Simulators, studies and reference calculations that several tests share."""
