"""Runs cases in supervised workers, and turns their faults into findings."""
