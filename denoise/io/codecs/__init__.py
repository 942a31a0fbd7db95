"""One module a format, each with `decode` and `encode`, imported when first needed."""
