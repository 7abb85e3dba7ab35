"""Annotations in rows: users' own tables, and those of the benchmarks."""
