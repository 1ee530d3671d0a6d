"""The same stages on Ray. Nothing else imports ray."""
