"""Bytes to values: DICOM, images, slides, tables, manifests and HL7."""
