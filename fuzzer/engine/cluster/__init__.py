"""Runs the workers on a Ray cluster. The corpus and all decisions stay with the driver."""
