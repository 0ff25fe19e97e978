"""Services on this machine, for `serve`, `up`, `demo` and the tests."""
