"""The commands, one module each. A command parses its options, calls the library, and shows the result."""
