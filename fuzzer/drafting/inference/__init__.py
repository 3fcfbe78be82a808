"""From recorded calls to the text of a target. Nothing here runs the user's code, or imports torch."""
