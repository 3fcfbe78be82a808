"""Makes a failing kernel small."""
