"""The doctor: the same facts from every worker, and what is wrong or odd among them."""
