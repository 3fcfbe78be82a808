"""Supervisor: starts, watches and replaces worker processes, on this machine or on Ray."""
