"""`tadkit init`: from a user's files to a folder that is ready to train."""
