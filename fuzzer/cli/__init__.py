"""The `npufuzz` command. Its commands are thin, and none of them imports torch."""
