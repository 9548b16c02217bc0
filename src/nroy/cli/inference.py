"""The commands that give posteriors, forecasts and sensitivities."""
