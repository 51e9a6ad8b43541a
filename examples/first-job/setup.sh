#!/bin/sh
# Runs once on each worker, before the first job. A real one would install packages: pip install 'jax[tpu]'
set -eu

python3 -c 'import sys; sys.exit(sys.version_info < (3, 8) and "train.py needs Python 3.8 or later")'
echo "this worker is set up"
