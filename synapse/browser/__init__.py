"""A browser for the loop to drive. Only `tab` and `chromium` import Playwright."""
