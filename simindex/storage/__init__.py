"""The index file (HDF5 image, journal, manifests), its write lock, compression and spill files."""
