"""What the end-to-end tests share. docs/testing.md shows how the parts fit."""
