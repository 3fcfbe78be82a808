"""What marks a file as a corpus. It stands apart from the migrations, which are slow to import."""

APPLICATION_ID = int.from_bytes(b"NPUF", "big")
FORMAT = 3  # The number of migrations in schema.py.
