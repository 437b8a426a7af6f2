_target_: rgbd_face.recognition.matcher.Matcher
