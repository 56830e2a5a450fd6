"""Just-in-time builds: of users' own ops, and of opwheel's library for a torch that has none."""
