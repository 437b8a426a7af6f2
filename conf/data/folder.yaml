# PATH/SUBJECT/[SESSION/]picture
_target_: rgbd_face.datasets.folder.Folder
path: null
