"""Simulated people in front of a simulated Kinect.

World space has x to the picture's right, y up and z towards the camera, in metres.
"""
