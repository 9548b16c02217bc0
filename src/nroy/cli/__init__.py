"""The nroy command."""
