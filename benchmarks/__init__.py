"""Speed, memory and placement quality. `make bench` runs them all."""
