"""Sessions: a pure machine, and the code that connects it to the store and the host."""
