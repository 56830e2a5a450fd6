"""`accelerate()`: a file for each library that it speeds up."""
