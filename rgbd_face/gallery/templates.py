from rgbd_face.enrolment.templates import *  # noqa: F403
