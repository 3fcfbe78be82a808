"""The SQLite file that keeps runs, findings and reproducers. It is data: nothing in it is ever executed."""
