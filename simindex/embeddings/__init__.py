"""The learned model (word vectors, their weights and LSA topics), and sentence encoders."""
