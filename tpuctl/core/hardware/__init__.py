"""What TPUs are made of: generations, topologies, the devices of a slice, and the runtime's variables."""
