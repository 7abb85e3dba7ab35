"""From a video's feature files to the rows that a model sees."""
