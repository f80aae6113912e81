"""The places in which a team keeps its runs, and the rights to them. `store/archive.py` is what they all offer."""
