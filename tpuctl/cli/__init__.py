"""The command line: a module a command. Commands register at start-up, and import what they need when they run."""
