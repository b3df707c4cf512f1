"""Each module holds the scenarios of one subject."""
