"""A finding as one Python file that needs no npufuzz, or as a bug report. Source is parsed here, and never run."""
