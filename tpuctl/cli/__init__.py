"""The command line. Commands register at start-up, and import what they need only when they run."""
