"""Builds the Maven and NuGet packages, and writes their typed methods from the op table."""
