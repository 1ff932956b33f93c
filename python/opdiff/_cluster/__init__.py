"""Glue between a run and Ray. It places runners and carries their bytes; src/cluster decides."""
