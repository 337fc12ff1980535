"""The config file's schema."""
