"""Measures diameters and lesions along the centrelines of a frame, on the working grid."""
