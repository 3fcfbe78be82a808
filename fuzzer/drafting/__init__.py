"""`npufuzz init`: watches a launcher's calls in a child process, infers specs from them, writes a target, tries it."""
