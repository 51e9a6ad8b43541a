"""The Cloud TPU API as a source. It calls a TPU a *node*, and a request for some a *queued resource*."""
