"""The node agent: a pure policy, the actions it may choose, and the ledger that bounds them."""
