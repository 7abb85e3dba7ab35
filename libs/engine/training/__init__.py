"""Training: the loop, one step, the optimiser and the run's folder."""
