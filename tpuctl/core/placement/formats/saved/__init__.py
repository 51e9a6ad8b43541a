"""The saved assignment: the document that `tpuctl assign` prints as JSON or YAML, with its writer and its reader."""
