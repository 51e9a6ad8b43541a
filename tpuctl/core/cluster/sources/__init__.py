"""Sources: the places that can describe a TPU. `base` says what one is, and `registry` lists them."""
