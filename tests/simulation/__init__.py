"""The real engine on a model kernel, under a seeded scheduler."""
