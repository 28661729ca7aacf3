"""A browser for the loop to drive. `visit` and `task` can be imported without Playwright."""
