"""TriDet: the model and its backbone."""
