"""Orders and changes to patients, in HL7 v2 over MLLP."""
