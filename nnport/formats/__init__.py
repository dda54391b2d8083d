"""What a format's reader, its writer and its runtime share."""
