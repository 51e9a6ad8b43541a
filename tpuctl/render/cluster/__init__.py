"""Workers and lists of TPUs, as text."""
