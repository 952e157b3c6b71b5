"""Other ways to get the same model, each written without ml4ray."""
