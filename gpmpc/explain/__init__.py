"""Sobol indices and SHAP values, and the priorities and couplings that are drawn from them."""
