"""Models behind one seam, and the LightningModule that trains them."""
