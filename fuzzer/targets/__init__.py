"""What a user declares: specs, `@target`, and finding and loading the files that hold them."""
