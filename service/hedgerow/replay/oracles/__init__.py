"""What could have been done with hindsight: the best expert, the uniform mean, and the best fixed mix."""
