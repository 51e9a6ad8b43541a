"""The Cloud TPU API as a source."""
