"""Random call sequences on both ends of a connection."""
