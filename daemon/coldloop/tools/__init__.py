"""What runs off the control path: studies, savings and accounts."""
