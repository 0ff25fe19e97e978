"""`make bench`: feedsift beside its alternatives. docs/speed.md gives the method."""
