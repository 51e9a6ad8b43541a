"""Checking a placement from anywhere against the rules of TPUReplicate."""
