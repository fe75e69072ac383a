"""Estimation over antennas and subcarriers together. Inside, a band is (sample, subcarrier, antenna)."""
