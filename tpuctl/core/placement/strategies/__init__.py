"""The ways of placing a mesh."""
