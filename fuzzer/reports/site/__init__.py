"""A corpus as web pages: written to a folder by `static`, or served live by `server`."""
