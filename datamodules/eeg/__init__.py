"""EEG recordings, cut into windows."""
