"""Saved descriptions as a source: what gcloud, kubectl, the APIs or `tpuctl resolve` once printed."""
