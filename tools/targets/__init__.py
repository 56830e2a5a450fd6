"""What noxfile.py builds on: settings, environments and builds."""
