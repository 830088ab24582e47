"""The public estimators and functions: parameters, fitted attributes, labels to codes and back."""
