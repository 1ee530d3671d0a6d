"""MLflow tracking and the model registry. Nothing else imports mlflow."""
