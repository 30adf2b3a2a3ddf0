"""Where policies come from. Each source keeps a store current, from its own thread."""
