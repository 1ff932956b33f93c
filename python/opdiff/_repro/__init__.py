"""Turns the dump of a failing case into a standalone script: docs/reproducing.md."""
