"""What a study asks for: its file, and the runs that its grids and folds stand for."""
