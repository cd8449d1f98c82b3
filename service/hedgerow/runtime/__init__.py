"""The drivers that move bytes to and from the engine: the Faust worker and the embedded runner."""
