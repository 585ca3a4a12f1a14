"""The typed settings, and how overrides become them."""
