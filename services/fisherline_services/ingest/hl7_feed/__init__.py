"""The HL7 feed."""
