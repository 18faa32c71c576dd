"""What every other layer uses: errors, limits, files, settings, JSON values and processes."""
