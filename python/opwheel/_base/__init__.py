"""What every other folder uses. None of it needs torch or a built library."""
