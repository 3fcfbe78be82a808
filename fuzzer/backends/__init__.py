"""Runs a launcher somewhere and reports what happened. `seam` says what every back end offers."""
