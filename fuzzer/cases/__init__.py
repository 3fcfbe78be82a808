"""A case is plain data: drawing one, laying it out in memory, ordering and encoding it."""
