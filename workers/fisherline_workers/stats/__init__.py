"""Discriminant analysis, feature selection and validation, for both pipelines."""
