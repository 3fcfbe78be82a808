"""The child process that runs the user's script or tests, and records calls as plain data."""
