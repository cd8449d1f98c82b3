"""How the engine keeps its state: a store of checked values, and the tenants and rows in it."""
