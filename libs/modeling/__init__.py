"""Detectors, their parts and their losses."""
