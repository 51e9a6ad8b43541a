"""GKE, through kubectl or from its saved output. A *workload* owns pods, and numbers them."""
