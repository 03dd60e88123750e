"""What a benefit is and how one is chosen. No Django, no clock, no input or output."""
