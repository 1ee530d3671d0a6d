"""A trained model at work: timing routes, planning them, saving and loading."""
