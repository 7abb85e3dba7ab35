"""Studies: variants of a config, trained over seeds and data sets and compared in pairs. Only workers import torch."""

from .plan import Plan
from .running import run_studies
from .tables import study_tables, write_tables

__all__ = ["Plan", "run_studies", "study_tables", "write_tables"]
