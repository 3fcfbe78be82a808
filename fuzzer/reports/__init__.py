"""What people and scripts read: terminal output and JSON."""
