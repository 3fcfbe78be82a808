"""A library for `init` to watch."""
