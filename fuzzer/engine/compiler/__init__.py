"""Fuzzes the compiler with generated programs: `npufuzz compiler`."""
