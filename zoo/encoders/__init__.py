"""One encoder for each kind of data: raw batches -> channels."""
