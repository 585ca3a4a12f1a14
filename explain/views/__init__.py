"""Views of a model as a whole: its concepts, layers and responses."""
