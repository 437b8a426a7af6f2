# PATH/SUBJECT/[SESSION/]picture
_target_: rgbd_face.datasets.folder.Folder
path: null
cropped: null  # whether pictures with no box are face crops; null looks. true runs no detector
