"""Temporal action detection. Importing this package is instant: its parts load torch when they are used."""
