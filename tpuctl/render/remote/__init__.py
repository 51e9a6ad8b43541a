"""What comes back from the workers, as text: a job's output and report, and a diagnosis."""
