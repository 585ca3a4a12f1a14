"""One reader for each ICU source. Each yields `Records`."""
