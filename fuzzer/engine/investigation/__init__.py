"""Supervisor: turns a failing case into a conclusion, by running cases in workers."""
