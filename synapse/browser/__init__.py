"""A web browser that an agent can drive. Only `request` and `task` import without Playwright."""
