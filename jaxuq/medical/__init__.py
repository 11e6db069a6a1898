"""What MRI and CT share."""
