"""From the paths that a user gives to `predict`, to each video's features."""
