"""Moved to `rgbd_face.enrolment`."""
