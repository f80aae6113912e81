"""What leaves the store, and when: `delete`, `erase`, `prune` and legal holds."""
