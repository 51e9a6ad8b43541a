"""Assignments and reports on them, as text, pictures and bytes."""
