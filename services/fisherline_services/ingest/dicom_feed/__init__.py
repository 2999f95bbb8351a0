"""DICOM objects coming in: by C-STORE, by STOW-RS, or because a batch asked for them."""
