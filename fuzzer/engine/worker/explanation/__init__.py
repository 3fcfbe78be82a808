"""The worker's side of a finding's trace and suspects. See docs/suspects.md."""
