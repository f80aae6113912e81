"""A team server as a store. It loads inside agents, so it uses the standard library alone."""
