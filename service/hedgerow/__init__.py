"""Online prediction with expert advice."""
