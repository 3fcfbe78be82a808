"""Decides whether a launcher's results are right."""
