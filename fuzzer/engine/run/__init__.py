"""Supervisor: the loop that shares out batches and records what they find, and `replay`."""
