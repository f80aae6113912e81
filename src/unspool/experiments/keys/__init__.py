"""Making, listing and rotating keys. `store/keys/` is what uses them."""
