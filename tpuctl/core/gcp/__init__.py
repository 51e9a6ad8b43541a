"""What any Google Cloud API needs: credentials, the metadata server, and HTTP."""
