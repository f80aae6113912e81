"""`unspool serve`: the same page and reading routes as `unspool ui`, for many people, and with no code run."""
