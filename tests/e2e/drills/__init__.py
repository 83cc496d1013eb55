"""Runs that are too long for the test suite, which has a short form of each, or that need outside data."""
