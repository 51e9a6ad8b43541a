"""Models: their shapes, and the files and names that give them.

model          layers, and what each holds and computes
architectures  what each of Hugging Face's `model_type`s leaves unsaid
hugging_face   a config as a model
known          the well-known models, as configs
maxtext        MaxText's settings as a config, and back
reader         a file or a name as a model
"""
