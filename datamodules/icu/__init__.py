"""ICU stays: sources, the variable catalogue, hourly binning and SOFA."""
