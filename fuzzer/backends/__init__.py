"""Runs a launcher somewhere and reports what happened. `interface` says what every back end offers."""
