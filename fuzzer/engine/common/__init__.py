"""What the supervisor and its workers both need: their messages, and the words that go into IDs."""
