"""Training, prediction and whatever else needs both a model and data."""
