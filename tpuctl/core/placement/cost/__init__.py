"""The cost model: three figures for each axis of a placed mesh. docs/concepts/placement.md defines them."""
