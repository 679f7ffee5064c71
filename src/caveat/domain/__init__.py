"""The applicability domain: where the training data are. It needs no trained model."""
