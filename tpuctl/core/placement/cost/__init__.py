"""The cost model: three figures for each axis of a placed mesh. docs/placement.md defines them."""
