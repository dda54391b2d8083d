"""A user's samples of real inputs, to calibrate or to verify on."""
